// NVIDIA's calls that make or release something. cuda.c counts them, and ../cuda_sim has them.
#pragma once

// Of memory: a call that takes (void **out, size_t size, ...), and one that takes the address.
#define CUDA_ALLOCATORS(X)           \
  X(cudaMalloc, device)              \
  X(cudaMallocAsync, device)         \
  X(cudaMallocFromPoolAsync, device) \
  X(cuMemAlloc_v2, device)           \
  X(cudaMallocHost, pinned)          \
  X(cudaHostAlloc, pinned)
#define CUDA_DEALLOCATORS(X) X(cudaFree) X(cudaFreeAsync) X(cuMemFree_v2) X(cudaFreeHost)

// Of handles: a call, the position of the argument that gets the handle, and its type.
#define CUDNN_CREATOR(X, name) X(cudnnCreate##name##Descriptor, 0, cudnn##name##Descriptor_t)
#define CUDNN_DESTROYER(X, name) X(cudnnDestroy##name##Descriptor)
#define CUDNN_DESCRIPTORS(Y, X)                                                                 \
  Y(X, Activation) Y(X, Convolution) Y(X, Dropout) Y(X, Filter) Y(X, LRN) Y(X, Pooling) Y(X, RNN) \
  Y(X, RNNData) Y(X, ReduceTensor) Y(X, Tensor)
#define CUDA_CREATORS(X)                                                 \
  X(cudaStreamCreate, 0, cudaStream_t)                                   \
  X(cudaStreamCreateWithFlags, 0, cudaStream_t)                          \
  X(cudaStreamCreateWithPriority, 0, cudaStream_t)                       \
  X(cudaEventCreate, 0, cudaEvent_t)                                     \
  X(cudaEventCreateWithFlags, 0, cudaEvent_t)                            \
  X(cudaGraphInstantiate, 0, cudaGraphExec_t)                            \
  X(cudaMemPoolCreate, 0, cudaMemPool_t)                                 \
  X(cudaLibraryLoadData, 0, cudaLibrary_t)                               \
  X(cuModuleLoadData, 0, CUmodule)                                       \
  X(cuStreamCreate, 0, CUstream)                                         \
  X(cublasCreate_v2, 0, cublasHandle_t)                                  \
  X(cublasLtCreate, 0, cublasLtHandle_t)                                 \
  X(cublasLtMatmulDescCreate, 0, cublasLtMatmulDesc_t)                   \
  X(cublasLtMatmulPreferenceCreate, 0, cublasLtMatmulPreference_t)       \
  X(cublasLtMatrixLayoutCreate, 0, cublasLtMatrixLayout_t)               \
  X(cublasLtMatrixTransformDescCreate, 0, cublasLtMatrixTransformDesc_t) \
  X(cudnnCreate, 0, cudnnHandle_t)                                       \
  X(cudnnBackendCreateDescriptor, 1, cudnnBackendDescriptor_t)           \
  CUDNN_DESCRIPTORS(CUDNN_CREATOR, X)
#define CUDA_DESTROYERS(X)                                                                          \
  X(cudaStreamDestroy) X(cudaEventDestroy) X(cudaGraphDestroy) X(cudaGraphExecDestroy)              \
  X(cudaMemPoolDestroy) X(cudaLibraryUnload) X(cuModuleUnload) X(cuStreamDestroy_v2)                \
  X(cublasDestroy_v2) X(cublasLtDestroy) X(cublasLtMatmulDescDestroy)                               \
  X(cublasLtMatmulPreferenceDestroy) X(cublasLtMatrixLayoutDestroy)                                 \
  X(cublasLtMatrixTransformDescDestroy) X(cudnnDestroy) X(cudnnBackendDestroyDescriptor)            \
  CUDNN_DESCRIPTORS(CUDNN_DESTROYER, X)
