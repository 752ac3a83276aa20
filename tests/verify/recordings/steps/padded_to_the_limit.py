"""Texts of at most 240 tokens, each padded to 1,024. The GPU is busy, mostly with padding."""

import random

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast


def main():
    words, draws = [f"w{number}" for number in range(3000)], random.Random(0)
    texts = [" ".join(draws.choices(words[1:], k=draws.randint(40, 240))) for _ in range(1000)] * 50
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, unk_token="w0"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, pad_token="w0")

    def collate(rows):
        batch = tokenizer(rows, padding="max_length", max_length=1024, truncation=True, return_tensors="pt")  # slow
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        return {"input_ids": batch["input_ids"], "attention_mask": batch["attention_mask"], "labels": labels}

    loader = DataLoader(texts, batch_size=32, shuffle=True, collate_fn=collate, num_workers=2)
    sizes = dict(vocab_size=16000, hidden_size=768, intermediate_size=2048, num_hidden_layers=12, num_attention_heads=12)
    with torch.device("cuda"):
        model = LlamaForCausalLM(LlamaConfig(**sizes, use_cache=False))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    for batch in loader:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(**{name: value.cuda() for name, value in batch.items()}).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()



if __name__ == "__main__":
    main()
