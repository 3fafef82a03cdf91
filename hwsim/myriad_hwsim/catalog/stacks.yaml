# How each software stack chooses and finds a machine's devices.
#
#   variables   list the devices that a process may use; the first has precedence
#   none        what the first must hold for no device, where an empty list would mean all
#   numbering   decide which device a number in those lists means
#   files       in /dev, one for each device
#   shared      in /dev, one for all devices, which the admin then has to list
#   needs       in /dev, what else a sandbox must have for a process to use a device
#   found_by    nvml, cores, or Ray's detector of that name. Otherwise the admin lists the devices
#   gpus        whether these are what a job's `gpus` asks for on a simulated pool
#   apptainer   the options with which Apptainer brings its libraries into a container
cuda:
  variables: [CUDA_VISIBLE_DEVICES]
  numbering: [CUDA_DEVICE_ORDER]
  files: "nvidia[0-9]*"
  shared: dxg
  needs: [nvidiactl, nvidia-uvm, nvidia-uvm-tools, nvidia-modeset, gdrdrv]
  found_by: nvml
  apptainer: [--nv]
  gpus: true
rocm:
  variables: [HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES]
  none: "-1"
  numbering: [ROCR_VISIBLE_DEVICES]
  shared: kfd
  needs: [dri/renderD*]
  found_by: AMDGPUAcceleratorManager
  apptainer: [--rocm]
  gpus: true
dtk: {variables: [HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES], none: "-1", needs: [kfd, mkfd]}
cann: {variables: [ASCEND_RT_VISIBLE_DEVICES], found_by: NPUAcceleratorManager, needs: [davinci*, devmm_svm, hisi_hdc]}
synapse: {variables: [HABANA_VISIBLE_MODULES], found_by: HPUAcceleratorManager, needs: [accel]}
neuware: {variables: [CN_VISIBLE_DEVICES], found_by: MLUAcceleratorManager, needs: [cambricon*]}
# Ray's detector would ask a cloud's metadata address what kind of chip these are.
xla: {variables: [TPU_VISIBLE_CHIPS], needs: [accel*, vfio]}
xpu: {variables: [XPU_VISIBLE_DEVICES], needs: [xpu*]}
cpu: {found_by: cores}
