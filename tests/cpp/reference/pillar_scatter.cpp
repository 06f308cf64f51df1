#include "reference/reference.h"

namespace perceptops::test::reference {
namespace {

/// `sample_of(row)` is -1 for a row that is not used.
std::vector<Expected> scatter_rows(const Attributes& attributes, const std::vector<Array>& in, Index batch,
                                   const std::function<Index(Index)>& sample_of) {
  const Array& features = in[0];
  const Index channels = features.shape[features.shape.rank() - 1];
  const auto height = static_cast<Index>(attributes.at("dense_shape")[0]);
  const auto width = static_cast<Index>(attributes.at("dense_shape")[1]);
  Array output(features.dtype, {batch, channels, height, width});
  for (Index row = 0, rows = in[1].size() / 4; row < rows; ++row) {
    const Index sample = sample_of(row);
    const auto y = static_cast<Index>(in[1][row * 4 + 2]);
    const auto x = static_cast<Index>(in[1][row * 4 + 3]);
    if (sample < 0 || sample >= batch || y < 0 || y >= height || x < 0 || x >= width) continue;
    for (Index c = 0; c < channels; ++c) {
      output.set_bits(((sample * channels + c) * height + y) * width + x, features.bits(row * channels + c));
    }
  }
  return {Expected(output)};
}

}  // namespace

std::vector<Expected> pillar_scatter(const Attributes& attributes, const std::vector<Array>& in) {
  const Index pillars = in[0].shape[1];
  return scatter_rows(attributes, in, in[0].shape[0], [&](Index row) {
    return row % pillars < static_cast<Index>(in[2][row / pillars]) ? row / pillars : -1;
  });
}

std::vector<Expected> unbatched_pillar_scatter(const Attributes& attributes, const std::vector<Array>& in) {
  return scatter_rows(attributes, in, 1,
                      [&](Index row) { return row < static_cast<Index>(in[2][0]) ? 0 : -1; });
}

std::vector<Expected> packed_pillar_scatter(const Attributes& attributes, const std::vector<Array>& in) {
  return scatter_rows(attributes, in, integer(attributes, "batch_size"),
                      [&](Index row) { return static_cast<Index>(in[1][row * 4]); });
}

}  // namespace perceptops::test::reference
