"""A small model under torch.compile."""
import time

import torch

torch.manual_seed(1)
model = torch.compile(torch.nn.Sequential(torch.nn.LayerNorm(2048), torch.nn.GELU(), torch.nn.Softmax(dim=-1)).cuda())
x = torch.randn(16384, 2048, device="cuda")
with torch.no_grad():
    for steps in 1, 50:
        begin = time.perf_counter()
        for _ in range(steps):
            y = model(x)
        checksum = float(y[7].cpu()[:100].sum())
print(f"model {1e3 * (time.perf_counter() - begin):.3f} ms, checksum {checksum}")
