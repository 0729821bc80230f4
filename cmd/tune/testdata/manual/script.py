# The stand-in GPU cannot run CuPy, which the GPU tests tune with the same commands.
import subprocess

subprocess.run("build/simulate", check=True)
