"""Run the workloads on numba's CUDA simulator, which must be enabled before numba is imported."""

import os
import sys

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import torch
from numba import cuda
from safetensors.torch import save_file

from tests.compute import workloads

cuda.as_cuda_array = lambda tensor, sync: tensor.numpy()

import eida.compute.cuda  # noqa: E402
import eida.compute.devices  # noqa: E402

eida.compute.cuda.THREADS_PER_BLOCK = 1  # The simulator's threads race over a device function's globals.
eida.compute.devices._needs_cuda = lambda _: True
cpu = torch.device("cpu")
results = workloads.run_all_workloads(cpu, cpu)
save_file({name: values.clone().contiguous() for name, values in results.items()}, sys.argv[1])
print(eida.compute.cuda._compile_kernel.cache_info().currsize)
