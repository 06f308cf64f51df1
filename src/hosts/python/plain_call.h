#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "core/operator.h"
#include "hosts/python/bindings.h"
#include "hosts/python/cache.h"

namespace perceptops::python {

/// A whole call in one trip: from an array library's objects to its results. It serves only what needs no
/// conversion and is valid, and leaves the rest, with every error message, to the package's long way.
class PlainCaller {
 public:
  /// `types` has the library's object for each type's name, and for "uint8".
  explicit PlainCaller(nb::dict types) : types_(std::move(types)) {}
  PlainCaller(const PlainCaller&) = delete;
  PlainCaller& operator=(const PlainCaller&) = delete;
  virtual ~PlainCaller() = default;

  /// The outputs, or None.
  nb::object call(std::string_view name, const nb::dict& attributes, const nb::list& arrays,
                  const nb::tuple& batchless, const nb::tuple& squeezed);

 protected:
  static constexpr int kCpu = -1;

  struct View {
    Input tensor;  ///< With strides, also where it is dense.
    int device = kCpu;
  };

  struct Allocation {
    nb::object array;
    void* data = nullptr;
  };

 private:
  /// All that calls with equal attributes, types, shapes and strides share.
  struct Recipe {
    std::shared_ptr<const BoundOperator> bound;
    Plan plan;
    std::vector<nb::object> outputs;  ///< The arguments for allocate().
    nb::object workspace;
  };

  /// Nothing for an array that the library must see itself.
  [[nodiscard]] virtual std::optional<View> view(nb::handle array) const = 0;

  /// Without a workspace; nothing if the library would not allocate on this device.
  [[nodiscard]] virtual std::optional<Context> context_on(int device) const = 0;

  [[nodiscard]] virtual nb::object allocation_arguments(const Shape& shape, nb::handle type) const = 0;
  [[nodiscard]] virtual Allocation allocate(nb::handle arguments, int device) const = 0;

  [[nodiscard]] std::shared_ptr<const Recipe> make_recipe(std::string_view name, const nb::dict& attributes,
                                                          std::span<const Input> inputs, Device device,
                                                          bool batchless, const nb::tuple& squeezed) const;
  [[nodiscard]] nb::object run(const Recipe& recipe, std::span<const Input> inputs, int device,
                               Context context) const;

  nb::dict types_;
  Cache<Recipe> recipes_;  ///< Null for a call that is declined.
};

}  // namespace perceptops::python
