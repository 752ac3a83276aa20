"""Lightning and Fabric."""

from torchlint.libraries.library import Library, Names, Switch, words

_STAGES = ("", "train_", "validation_", "test_", "predict_")

LIBRARY = Library(
    packages=words("lightning pytorch_lightning"),
    loads_torch=words("lightning pytorch_lightning"),
    step_methods=words("training_step validation_step test_step predict_step on_train_batch_start on_train_batch_end"),
    step_hooks=(
        *((f"on_{stage}batch_start", f"on_{stage}batch_end") for stage in _STAGES),
        ("on_before_backward", "on_after_backward"),
    ),
    hook_owners=Names("lightning.* pytorch_lightning.*"),
    trainers=Names("lightning.*Trainer pytorch_lightning.*Trainer"),
    anomaly_switches={
        Switch("detect_anomaly"): Names(
            "lightning.Trainer lightning.*.Trainer pytorch_lightning.Trainer pytorch_lightning.*.Trainer"
        )
    },
    training_runs=Names("lightning.*Trainer.fit pytorch_lightning.*Trainer.fit"),
    networks=Names("*.LightningModule"),
    accelerators=Names("*.Fabric"),
    process_counts=words("devices num_nodes"),
    preparing_methods=words("setup setup_module setup_dataloaders"),
    saves_arguments=words("save_hyperparameters"),
    saved_arguments=words("hparams"),
    moving_methods=words("to_device"),
    target_keys=("class_path",),
    argument_keys=("init_args",),
)
