from myriad_kernel.inventory import build_pools as build_pools
