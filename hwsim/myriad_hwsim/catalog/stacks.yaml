# How each software stack chooses and finds a machine's devices.
#
#   variables   list the devices that a process may use; the first has precedence
#   none        what the first must hold for no device, where an empty list would mean all
#   numbering   decide which device a number in those lists means
#   files       in /dev, one for each device
#   shared      in /dev, one for all devices, which the admin then has to list
#   found_by    nvml, cores, or Ray's detector of that name. Otherwise the admin lists the devices
#   gpus        whether these are what a job's `gpus` asks for on a simulated pool
cuda:
  variables: [CUDA_VISIBLE_DEVICES]
  numbering: [CUDA_DEVICE_ORDER]
  files: "nvidia[0-9]*"
  shared: dxg
  found_by: nvml
  gpus: true
rocm:
  variables: [HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES]
  none: "-1"
  numbering: [ROCR_VISIBLE_DEVICES]
  shared: kfd
  found_by: AMDGPUAcceleratorManager
  gpus: true
dtk: {variables: [HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES], none: "-1"}
cann: {variables: [ASCEND_RT_VISIBLE_DEVICES], found_by: NPUAcceleratorManager}
synapse: {variables: [HABANA_VISIBLE_MODULES], found_by: HPUAcceleratorManager}
neuware: {variables: [CN_VISIBLE_DEVICES], found_by: MLUAcceleratorManager}
# Ray's detector would ask a cloud's metadata address what kind of chip these are.
xla: {variables: [TPU_VISIBLE_CHIPS]}
xpu: {variables: [XPU_VISIBLE_DEVICES]}
cpu: {found_by: cores}
