"""One Triton kernel in two variants, which share its name."""
import time

import torch
import triton
import triton.language as tl


@triton.jit
def project(A, x, y, n, BLOCK: tl.constexpr):
    c = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    s = tl.zeros([BLOCK], tl.float32)
    for r in tl.range(0, n, loop_unroll_factor=32):
        s += tl.load(A + r * n + c) * tl.load(x + r)
    tl.store(y + c, s)


n = 4096
A, x, y = torch.ones(n, n, device="cuda"), torch.ones(n, device="cuda"), torch.empty(n, device="cuda")
for block in 128, 256:
    for steps in 1, 50:
        begin = time.perf_counter()
        for _ in range(steps):
            project[(n // block,)](A, x, y, n, BLOCK=block, num_warps=block // 32)
        checksum = float(y.cpu().sum())
    print(f"project{block} {1e3 * (time.perf_counter() - begin):.3f} ms, checksum {checksum}")
