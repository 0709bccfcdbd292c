// cuBLAS, cuFFT and cuDNN. They answer what ORT asks before it computes, and need no workspace.
#include "sim.h"

#include <string.h>

enum { HEURISTIC_BYTES = 96, PERFORMANCE_BYTES = 48 };  // of the description of one algorithm

// The first algorithm is the only one.
#define FINDS(name, count_at, result_at, bytes) \
  EXPORT int name(ARGUMENTS) {                  \
    memset((void *)a##result_at, 0, bytes);     \
    return *(int *)a##count_at = 1, SUCCESS;    \
  }
FINDS(cublasLtMatmulAlgoGetHeuristic, 9, 8, HEURISTIC_BYTES)
FINDS(cudnnFindConvolutionForwardAlgorithmEx, 9, 10, PERFORMANCE_BYTES)
FINDS(cudnnFindConvolutionBackwardDataAlgorithmEx, 9, 10, PERFORMANCE_BYTES)
FINDS(cudnnGetConvolutionForwardAlgorithm_v7, 6, 7, PERFORMANCE_BYTES)
ANSWERS(cudnnGetConvolutionForwardWorkspaceSize, 6, size_t, 0)
ANSWERS(cudnnGetReductionIndicesSize, 4, size_t, 0)
ANSWERS(cudnnGetReductionWorkspaceSize, 4, size_t, 0)
ANSWERS(cudnnGetRNNWorkspaceSize, 4, size_t, 0)
ANSWERS(cudnnDropoutGetStatesSize, 1, size_t, 0)
EXPORT int cudnnGetRNNTempSpaceSizes(ARGUMENTS) {
  if (a5) *(size_t *)a5 = 0;
  return *(size_t *)a4 = 0, SUCCESS;
}

static _Atomic int plans;
ANSWERS(cufftCreate, 0, int, ++plans)
EXPORT int cufftXtMakePlanMany(ARGUMENTS, Word a11, size_t *workspace) { return *workspace = 0, SUCCESS; }

EXPORT int cublasSetMathMode(Object *handle, int mode) { return handle->mode = mode, SUCCESS; }
ANSWERS(cublasGetMathMode, 1, int, ((Object *)a0)->mode)
EXPORT int cudnnSetStream(Object *handle, void *stream) { return handle->stream = stream, SUCCESS; }
ANSWERS(cudnnGetStream, 1, void *, ((Object *)a0)->stream)
EXPORT size_t cudnnGetVersion(void) { return GENERATION == 11 ? 8900 : 90800; }
EXPORT void cudnnGetLastErrorString(char *out, size_t room) { memset(out, 0, room > 0); }

// A graph has one engine, with no notes, no knobs and no workspace.
EXPORT int cudnnBackendGetAttribute(void *descriptor, int name, int type, int64_t room, int64_t *count,
                                    void *out) {
  enum { HEURISTICS_RESULTS = 202, ENGINE_OF_A_CONFIG = 300 };
  enum { INT64 = 3, INT32 = 23, CHAR = 24 };
  size_t bytes = type == INT64 ? 8 : type == INT32 ? 4 : type == CHAR;
  if (count) *count = bytes || name == HEURISTICS_RESULTS || name == ENGINE_OF_A_CONFIG;
  if (out && room) memset(out, 0, bytes);
  return SUCCESS;
}

EXPORT int cudnnSetTensorNdDescriptor(Object *tensor, int data_type, int rank, const int *dims) {
  if (rank < 0 || rank > 8) return INVALID_VALUE;
  tensor->data_type = data_type, tensor->rank = rank;
  return memcpy(tensor->dims, dims, rank * sizeof *dims), SUCCESS;
}

EXPORT int cudnnSetTensor4dDescriptor(Object *tensor, int format, int data_type, int n, int c, int h, int w) {
  return cudnnSetTensorNdDescriptor(tensor, data_type, 4, (int[]){n, c, h, w});
}

EXPORT int cudnnGetTensorNdDescriptor(const Object *tensor, int room, int *data_type, int *rank, int *dims,
                                      int *strides) {
  *data_type = tensor->data_type, *rank = tensor->rank;
  for (int i = tensor->rank - 1, stride = 1; i >= 0; stride *= tensor->dims[i--]) {
    if (i < room && dims) dims[i] = tensor->dims[i];
    if (i < room && strides) strides[i] = stride;
  }
  return SUCCESS;
}

EXPORT int cudnnGetFilterNdDescriptor(const Object *filter, int room, int *data_type, int *format, int *rank,
                                      int *dims) {
  return *format = 0, cudnnGetTensorNdDescriptor(filter, room, data_type, rank, dims, NULL);
}

static int set_rnn(Object *rnn, int cell, int data_type, int input_size, int hidden_size) {
  enum { LSTM = 2, GRU = 3 };
  *rnn = (Object){.data_type = data_type, .input_size = input_size, .hidden_size = hidden_size};
  return rnn->gates = cell == LSTM ? 4 : cell == GRU ? 3 : 1, SUCCESS;
}
EXPORT int cudnnSetRNNDescriptor_v6(ARGUMENTS) { return set_rnn((Object *)a1, a7, a9, 0, a2); }
EXPORT int cudnnSetRNNDescriptor_v8(ARGUMENTS) { return set_rnn((Object *)a0, a2, a6, a9, a10); }

// ORT copies each gate's weights to where cuDNN wants them. The first matrices take the input, and the others
// the state. As nothing is computed from them, they may all lie at the start of the buffer.
static int place_weights(const Object *rnn, int columns, Word buffer, Word descriptor, Word address) {
  if (address) *(Word *)address = buffer;
  int dims[] = {1, rnn->hidden_size, columns};
  return descriptor ? cudnnSetTensorNdDescriptor((Object *)descriptor, rnn->data_type, 3, dims) : SUCCESS;
}

EXPORT int cudnnGetRNNWeightParams(ARGUMENTS) {
  const Object *rnn = (Object *)a1;
  place_weights(rnn, (int)a5 < rnn->gates ? rnn->input_size : rnn->hidden_size, a4, a6, a7);
  return place_weights(rnn, 1, a4, a8, a9);
}

EXPORT int cudnnGetRNNLinLayerMatrixParams(ARGUMENTS) {
  const Object *rnn = (Object *)a1, *input = (Object *)a3;
  return place_weights(rnn, (int)a6 < rnn->gates ? input->dims[1] : rnn->hidden_size, a5, a7, a8);
}
EXPORT int cudnnGetRNNLinLayerBiasParams(ARGUMENTS) { return place_weights((Object *)a1, 1, a5, a7, a8); }

#define OF_EACH_PRECISION(X, name) X(cublasS##name) X(cublasD##name)
#define ARITHMETIC(X)                                                                                  \
  OF_EACH_PRECISION(X, copy_v2) OF_EACH_PRECISION(X, scal_v2) OF_EACH_PRECISION(X, geam)               \
  OF_EACH_PRECISION(X, gemm_v2) OF_EACH_PRECISION(X, gemmBatched) OF_EACH_PRECISION(X, gemmStridedBatched) \
  OF_EACH_PRECISION(X, getrfBatched) OF_EACH_PRECISION(X, getriBatched)                                \
  X(cublasGemmEx) X(cublasGemmBatchedEx) X(cublasGemmStridedBatchedEx) X(cublasLtMatmul)               \
  X(cublasLtMatrixTransform) X(cufftXtExec) X(cudnnBackendExecute) X(cudnnActivationForward)           \
  X(cudnnAddTensor) X(cudnnBatchNormalizationForwardInference) X(cudnnBatchNormalizationForwardTraining) \
  X(cudnnConvolutionForward) X(cudnnConvolutionBackwardData) X(cudnnConvolutionBiasActivationForward)  \
  X(cudnnLRNCrossChannelForward) X(cudnnPoolingForward) X(cudnnReduceTensor) X(cudnnSoftmaxForward)    \
  X(cudnnRNNForward) X(cudnnRNNForwardInference) X(cudnnRNNForwardInferenceEx)
ARITHMETIC(COMPUTES)

// What these set is never read back.
#define WITHOUT_EFFECT(X)                                                                              \
  X(cublasSetStream_v2) X(cublasLtMatmulAlgoInit) X(cublasLtMatmulAlgoConfigSetAttribute)              \
  X(cublasLtMatmulDescSetAttribute) X(cublasLtMatmulPreferenceSetAttribute)                            \
  X(cublasLtMatrixLayoutSetAttribute) X(cufftSetStream) X(cufftDestroy) X(cudnnBackendSetAttribute)    \
  X(cudnnBackendFinalize) X(cudnnDeriveBNTensorDescriptor) X(cudnnSetActivationDescriptor)             \
  X(cudnnSetConvolutionGroupCount) X(cudnnSetConvolutionMathType) X(cudnnSetConvolutionNdDescriptor)   \
  X(cudnnSetDropoutDescriptor) X(cudnnSetFilter4dDescriptor) X(cudnnSetFilterNdDescriptor)             \
  X(cudnnSetLRNDescriptor) X(cudnnSetPoolingNdDescriptor) X(cudnnSetReduceTensorDescriptor)            \
  X(cudnnSetRNNDataDescriptor) X(cudnnSetRNNMatrixMathType) X(cudnnSetRNNPaddingMode)
WITHOUT_EFFECT(SUCCEEDS)
