"""A fused function under jax.jit."""
import os
import time

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
import jax.numpy as jnp

step = jax.jit(lambda x: jnp.tanh(x * 1.01 + jnp.sin(x)).sum(axis=0))
x = jnp.ones((8192, 4096))
for steps in 1, 50:
    begin = time.perf_counter()
    for _ in range(steps):
        y = step(x)
    checksum = float(y[7])
print(f"step {1e3 * (time.perf_counter() - begin):.3f} ms, checksum {checksum}")
