#include <cuda_runtime_api.h>
#include <perceptops/topk.h>

#include <array>
#include <iostream>
#include <stdexcept>
#include <vector>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void* allocate(std::size_t bytes) {
  void* data = nullptr;
  check(cudaMalloc(&data, bytes));
  return data;
}

}  // namespace

int main() {
  constexpr auto kDevice = perceptops::Device::kCuda;
  if (!perceptops::is_available(kDevice)) {
    std::cout << "There is no GPU.\n";
    return 0;
  }
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));

  const std::array<float, 5> row{2, 7, 1, 9, 4};
  void* x = allocate(sizeof row);
  check(cudaMemcpyAsync(x, row.data(), sizeof row, cudaMemcpyHostToDevice, stream));
  const std::vector<perceptops::Input> inputs{{x, perceptops::DType::kFloat32, {5}}};
  perceptops::TopK topk;
  topk.k = 2;

  std::vector<perceptops::Output> outputs = perceptops::describe_outputs(topk, inputs);
  for (perceptops::Output& output : outputs) output.data = allocate(output.bytes());
  perceptops::Context context{kDevice, stream};
  context.workspace_bytes = perceptops::workspace_size(topk, inputs, kDevice);
  context.workspace = allocate(context.workspace_bytes);

  perceptops::run(topk, inputs, outputs, context);  // only enqueues

  std::array<float, 2> values{};
  std::array<std::int32_t, 2> indices{};
  check(cudaMemcpyAsync(values.data(), outputs[0].data, sizeof values, cudaMemcpyDeviceToHost, stream));
  check(cudaMemcpyAsync(indices.data(), outputs[1].data, sizeof indices, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  for (int i = 0; i < topk.k; ++i) std::cout << values[i] << " at " << indices[i] << '\n';

  for (void* data : {x, outputs[0].data, outputs[1].data, context.workspace}) check(cudaFree(data));
  check(cudaStreamDestroy(stream));
}
