#include <vector>

#include "core/operator.h"

// Each name is a folder of src/ops and a namespace, whose rows() lists the folder's operators.
// clang-format off
#define PERCEPTOPS_FOR_EACH_FOLDER(visit) \
  visit(nms)                                \
  visit(rotated)                            \
  visit(rotated_nms)                        \
  visit(topk)                               \
  visit(attention)                          \
  visit(attention_backward)                 \
  visit(voxelize)                           \
  visit(packed_voxels)                      \
  visit(concat)                             \
  visit(pillar_scatter)                     \
  visit(decode_boxes)
// clang-format on

namespace perceptops {

#define PERCEPTOPS_DECLARE_ROWS(name)  \
  namespace name {                     \
  std::vector<const Operator*> rows(); \
  }
PERCEPTOPS_FOR_EACH_FOLDER(PERCEPTOPS_DECLARE_ROWS)

std::span<const Operator* const> operators() {
#define PERCEPTOPS_ROWS(name) name::rows(),  // NOLINT(bugprone-macro-parentheses): a namespace
  static const std::vector<const Operator*> table = [] {
    std::vector<const Operator*> all;
    for (const auto& rows : {PERCEPTOPS_FOR_EACH_FOLDER(PERCEPTOPS_ROWS)}) {
      for (const Operator* row : rows) all.push_back(row);
    }
    return all;
  }();
  return table;
}

const Operator& find_operator(std::string_view name) {
  for (const Operator* op : operators()) {
    if (op->name == name) return *op;
  }
  throw InvalidArgument(text("there is no operator named ", name));
}

}  // namespace perceptops
