#include <gtest/gtest.h>

#include <algorithm>

#include "conformance/checks.h"
#include "core/devices.h"
#include "cpu/isa.h"
#include "support/settings.h"

namespace perceptops::test {
namespace {

class FunctionTest : public testing::Test {
 public:
  explicit FunctionTest(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

void add_test(const Suite& suite, const std::string& name, const std::function<void()>& body) {
  testing::RegisterTest(text(suite.op).c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                        [=] { return new FunctionTest(body); });
}

void add_tests(const Suite& suite, std::string_view name, const std::function<void(Device)>& body) {
  add_test(suite, text("cpu_", name), [=] { body(Device::kCpu); });
  add_test(suite, text("cuda_", name), [=] { body(Device::kCuda); });
}

TEST(conformance, covers_every_operator) {
  for (const Operator* op : operators()) {
    EXPECT_EQ(std::ranges::count(suites(), op->name, &Suite::op), 1) << op->name << " needs a file in cases/";
  }
}

void add_all_tests(const Suite& suite) {
  for (const Group& group : suite.groups) {
    add_tests(suite, group.name, [&](Device device) {
      if (!is_available(device)) GTEST_SKIP() << why_no_cuda();
      check_group(suite, group, device);
    });
  }
  if (suite.workspace_sweeps != nullptr) {
    add_tests(suite, "workspace_sizes", [&](Device device) {
      if (device == Device::kCuda && !kBuiltWithCuda) GTEST_SKIP() << why_no_cuda();
      check_workspace_sizes(suite, device);
    });
  }
  if (suite.huge_cases == nullptr) return;
  add_tests(suite, "heavy_huge", [&](Device device) {
    if (!is_available(device)) GTEST_SKIP() << why_no_cuda();
    if (!wants_huge_cases()) {
      GTEST_SKIP() << "it needs tens of gigabytes; set PERCEPTOPS_TEST_HUGE=1 to run it";
    }
    check_huge_cases(suite, device);
  });
  add_test(suite, "cpu_heavy_many_callers", [&] { check_many_callers(suite); });
  add_test(suite, "cpu_heavy_fork", [&] { check_fork(suite); });
}

}  // namespace

std::vector<KernelChoice> choices_for(const Operator& op, Device device) {
  std::vector<std::string_view> sets{"", KernelChoice::kPortable};
  if (device == Device::kCpu) {
    const auto supported = cpu::instruction_sets();
    sets.assign(supported.begin(), supported.end());
  }
  const auto forced = device == Device::kCpu ? op.cpu_kernels : op.cuda_kernels;
  std::vector<KernelChoice> choices(1);
  for (const std::string_view set : sets) {
    if (!set.empty()) choices.push_back({.instruction_set = set});
    for (const std::string_view kernel : forced) choices.push_back({kernel, set});
  }
  return choices;
}

std::string describe(const KernelChoice& choice) {
  return text("kernel ", choice.kernel.empty() ? "auto" : choice.kernel, "/",
              choice.instruction_set.empty() ? "auto" : choice.instruction_set);
}

}  // namespace perceptops::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  for (const auto& suite : perceptops::test::suites()) perceptops::test::add_all_tests(suite);
  return RUN_ALL_TESTS();
}
