// The word of the work-item whose local number differs from this one's by `mask`, which is under
// KF_SUB_GROUP. OpenCL leaves open which work-items make a sub-group, so kfuse first tries these.
#if defined(__AMDGCN__)
#define KF_SUB_GROUP 32
#define KF_EXCHANGE(word, mask) __builtin_amdgcn_ds_bpermute((get_local_id(0) ^ (mask)) * 4, word)
#elif defined(cl_intel_subgroups)
#pragma OPENCL EXTENSION cl_intel_subgroups : enable
#define KF_SUB_GROUP get_max_sub_group_size()
#define KF_EXCHANGE(word, mask) intel_sub_group_shuffle_xor(word, mask)
#endif
