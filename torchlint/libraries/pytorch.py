"""PyTorch's names. What its tensors' operations do is in `tensors` and `waits`."""

from torchlint.libraries.library import FILE, Backend, Library, Names, Switch, words

LOADER_PARAMETERS = (
    "dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers", "collate_fn", "pin_memory",
    "drop_last", "timeout", "worker_init_fn",
)  # fmt: skip
SAMPLER_PARAMETERS = ("dataset", "num_replicas", "rank", "shuffle", "seed", "drop_last")
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK")
"""What launchers set in each process's environment."""

ACCELERATOR = Backend("accelerator", "torch.accelerator.is_available")
"""It stands for whichever backend the machine has."""

MODULE_HOOKS = (
    ("register_forward_pre_hook", "register_forward_hook"),
    ("register_full_backward_pre_hook", "register_full_backward_hook"),
    ("register_module_forward_pre_hook", "register_module_forward_hook"),
)

LIBRARY = Library(
    packages=words("torch"),
    never_shadowed=words("torch"),
    conventional_names={
        "torch": "torch",
        "nn": "torch.nn",
        "F": "torch.nn.functional",
        "optim": "torch.optim",
        "Variable": "torch.autograd.Variable",
        **{
            name: f"torch.utils.data.{name}"
            for name in words("DataLoader Dataset IterableDataset TensorDataset Subset random_split DistributedSampler")
        },
    },
    synchronizers=Names("torch.accelerator.synchronize"),
    waiting_functions=Names("torch.save torch.testing.assert_close torch.testing.assert_allclose torch.onnx.export"),
    waiting_methods=words("get_scale"),
    harmless=Names("torch torch.*"),
    step_methods=words("forward"),
    anomaly_switches={
        Switch("mode", 0): Names("torch.autograd.set_detect_anomaly torch.autograd.anomaly_mode.set_detect_anomaly"),
        Switch("enabled", 0): Names("torch.set_anomaly_enabled"),
        Switch(): Names("torch.autograd.detect_anomaly torch.autograd.anomaly_mode.detect_anomaly"),
    },
    networks=Names("""
        torch.nn.[A-Z]* torch.nn.modules.*.[A-Z]* torch.hub.load torch.jit.load *.Module *.ScriptModule
        torch._inductor.aoti_load_package torch._export.aot_load
        !torch.nn.Parameter* !torch.nn.*.Parameter* !torch.nn.[A-Z]*.*
    """),
    light_modules=Names("*Loss")
    | Names.under(
        "torch.nn",
        """
            ReLU ReLU6 LeakyReLU RReLU ELU SELU CELU GELU GLU SiLU Mish Sigmoid LogSigmoid Tanh Tanhshrink Threshold
            Hard* Soft* LogSoftmax *Dropout* *Pad[123]d *Pool[123]d Flatten Unflatten Identity *Shuffle
            CosineSimilarity PairwiseDistance
        """,
    ),
    optimizers=Names("*.optim.[A-Z]* *.optim.*.[A-Z]* *.optimizer*.[A-Z]* *.Adam *.AdamW *.SGD !*sched*"),
    gpu_wrappers=Names("*.DataParallel *.DistributedDataParallel *.FullyShardedDataParallel"),
    pass_through=Names("""
        torch.compile torch.jit.script torch.jit.trace torch.jit.freeze torch.jit.optimize_for_inference
        torch.cuda.make_graphed_callables torch.autograd.Variable torch.nn.SyncBatchNorm.convert_sync_batchnorm
    """),
    loaders={LOADER_PARAMETERS: Names("torch.*DataLoader")},
    process_contexts=Names("torch.multiprocessing.get_context"),
    core_counts=Names("torch.multiprocessing.cpu_count"),
    distributed_samplers=Names("torch.utils.data.DistributedSampler torch.utils.data.distributed.DistributedSampler"),
    readers={FILE: Names("torch.load")},
    dataset_wrappers=Names("*.Subset *.ConcatDataset *.ChainDataset *.random_split *.StackDataset"),
    cached_datasets=Names("*.TensorDataset"),
    plain_datasets=Names("torch.*"),
    transform_containers=Names("*.Sequential"),
    random_draws=Names.under(
        "torch", "rand rand_like randn randn_like randint randint_like multinomial normal bernoulli"
    ),
    stream_bases=Names("*.IterableDataset *.IterDataPipe"),
    replicating_wrappers=Names("*.DistributedDataParallel *.FullyShardedDataParallel"),
    replicating_functions=Names("torch.distributed.*.fully_shard"),
    rank_getters=Names("torch.distributed.get_rank"),
    whole_samplers=Names("torch.*.RandomSampler torch.*.SequentialSampler"),
    batch_samplers=Names("torch.*.BatchSampler"),
    shared_memory=Names("torch.multiprocessing.*"),
    kernels=Names.under("torch.nn.attention", "flex_attention.flex_attention varlen.varlen_attn*"),
    custom_operations=Names("torch.autograd.Function torch.autograd.function.Function"),
    collectives=Names.under(
        "torch.distributed",
        """
            all_reduce all_reduce_coalesced all_gather all_gather_single all_gather_into_tensor all_gather_coalesced
            reduce reduce_scatter reduce_scatter_single reduce_scatter_tensor broadcast gather scatter all_to_all
            all_to_all_single
        """,
    ),
    barriers=Names.under(
        "torch.distributed",
        "barrier *gather_object broadcast_object_list scatter_object_list recv_object_list",
    ),
    profilers=Names("torch.profiler.profile torch.autograd.profiler.profile"),
    random_generators=Names("torch.Generator"),
)
