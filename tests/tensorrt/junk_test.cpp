// Seeded damage to good nodes. Each call either works or logs why not; the sanitizers watch for the rest.

#include <algorithm>
#include <random>

#include "host.h"

namespace perceptops::tensorrt {
namespace {

constexpr unsigned kRounds = 300;

class Vandal {
 public:
  explicit Vandal(unsigned seed) : random_(seed) {}

  void damage(Fields& fields) {
    if (fields.empty()) return;
    StoredField& field = any_of(fields);
    switch (below(5)) {
      case 0:
        field.name += '_';
        break;
      case 1:
        field.type = static_cast<trt::PluginFieldType>(below(16));
        break;
      case 2:
        field.length = static_cast<std::int32_t>(below(20)) - 2;
        break;
      case 3:
        std::ranges::fill(field.bytes, static_cast<char>(below(2) == 0 ? 0x7f : 0xff));
        break;
      default:
        any_of(field.bytes) = static_cast<char>(below(256));
    }
    // A host always backs the length that it states.
    field.bytes.resize(std::max(field.bytes.size(), 20 * sizeof(double)));
  }

  void damage(Profile& profile) {
    auto& smallest = profile.smallest.inputs;
    auto& largest = profile.largest.inputs;
    const std::size_t i = below(largest.size());
    auto& dims = largest[i].dims;
    std::array<std::int64_t, 9> extents{
        0, 1, 2, -1, INT32_MAX, std::int64_t{1} << 31, std::int64_t{1} << 40, INT64_MAX, INT64_MIN};
    const std::int64_t extent = any_of(extents);
    switch (below(6)) {
      case 0:
        largest[i].type = static_cast<trt::DataType>(below(14));
        break;
      case 1:
        dims.resize(below(10), 1);
        break;
      case 2:
        smallest.resize(below(8), smallest[i]);
        largest.resize(smallest.size(), largest[i]);
        return;
      case 3:  // The same extent wherever it stands, so that the inputs still agree.
        for (const std::int64_t old = any_of(dims); TensorSpec& input : largest)
          std::ranges::replace(input.dims, old, extent);
        break;
      default:
        any_of(dims) = extent;
    }
    if (below(2) == 0) smallest = largest;
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  template <class Items>
  typename Items::reference any_of(Items& items) {
    return items[below(items.size())];
  }

  std::mt19937 random_;
};

TEST_P(NodeTest, JunkFieldsGiveAnErrorOrAPluginThatCanBeStored) {
  const NodeSpec& node = GetParam().largest;
  const Fields stored = serialize(deploy(GetParam()));
  unsigned refused = 0;
  for (unsigned seed = 0; seed < kRounds; ++seed) {
    SCOPED_TRACE(seed);
    const bool building = seed % 2 == 0;
    Fields fields = building ? fields_of(node.attributes) : stored;
    Vandal(seed).damage(fields);
    const Plugin plugin =
        create(node.name, fields, building ? trt::TensorRTPhase::kBUILD : trt::TensorRTPhase::kRUNTIME);
    ASSERT_EQ(plugin == nullptr, static_cast<bool>(logged_error(node.name + ": ")));
    if (plugin == nullptr) {
      ++refused;
    } else {
      ASSERT_EQ(serialize(create(node.name, serialize(plugin), trt::TensorRTPhase::kRUNTIME)),
                serialize(plugin));
    }
  }
  EXPECT_GT(refused, kRounds / 10);
}

TEST_P(NodeTest, JunkShapesGiveAnErrorOrAnEngineThatOpens) {
  const std::string& name = GetParam().largest.name;
  unsigned refused = 0;
  for (unsigned seed = 0; seed < kRounds; ++seed) {
    SCOPED_TRACE(seed);
    Profile profile = GetParam();
    Vandal(seed).damage(profile);
    const Plugin plugin = create(profile.largest);
    const auto explained = [&](bool worked) {
      return worked != static_cast<bool>(logged_error(name + ": "));
    };
    ASSERT_TRUE(explained(output_types(plugin, profile.largest).has_value()));
    ASSERT_TRUE(explained(with_output_shapes(plugin, profile).has_value()));
    const bool valid = change_shapes(plugin, profile.largest);
    ASSERT_TRUE(explained(valid));
    const bool configured = configure(plugin, profile);
    ASSERT_NE(configured, static_cast<bool>(logged_error("")));
    ASSERT_TRUE(configured || !valid || profile.smallest.inputs != profile.largest.inputs);
    if (configured) {
      ASSERT_NE(create(name, serialize(plugin), trt::TensorRTPhase::kRUNTIME), nullptr);
    } else {
      ++refused;
    }
    for (int i = 0; i < std::ssize(profile.largest.inputs); ++i) {
      ASSERT_TRUE(supports(plugin, profile, i) || !valid);
    }
  }
  EXPECT_GT(refused, kRounds / 10);
}

}  // namespace
}  // namespace perceptops::tensorrt
