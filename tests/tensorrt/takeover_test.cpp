#include "hosts/tensorrt/takeover.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>

#include "core/bound_node.h"
#include "core/devices.h"
#include "libraries.h"

namespace perceptops::tensorrt {
namespace {

/// Once a stand-in is loaded it stays, so the other release's claims to be one that we do not know.
class Release : public testing::TestWithParam<int> {
 protected:
  static constexpr std::int32_t kUnknownVersion = 120000;

  [[nodiscard]] std::string soname() const { return "libnvinfer.so." + std::to_string(GetParam()); }

  void expect_all_are_ours(const char* plugin_namespace) const {
    for (const ResolvedNode& type : all_nodes()) {
      for (const std::string_view version : type.node->versions) {
        const std::string name(type.node->name);
        EXPECT_EQ(tensorrt_.holder(name.c_str(), plugin_namespace, std::string(version).c_str()), "other")
            << name;
      }
    }
  }

  static std::string refusal() {
    try {
      return "it succeeded: " + take_over_loaded_runtimes();
    } catch (const Error& error) {
      return error.what();
    }
  }

  StandIn other_{GetParam() == 10 ? 11 : 10, kUnknownVersion};
  StandIn tensorrt_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(TensorRT, Release, testing::Values(10, 11), testing::PrintToStringParamName());

TEST_P(Release, TakeoverWinsWhenStockCameFirst) {
  tensorrt_.init_stock();
  EXPECT_TRUE(take_over_loaded_runtimes().ends_with(soname() + ", 2 of them in place of another library's"));
  tensorrt_.init_stock();
  expect_all_are_ours("");
  expect_all_are_ours("perceptops");
  EXPECT_EQ(tensorrt_.holder("CropAndResizeDynamic"), "stock");
  EXPECT_EQ(tensorrt_.take_log(), "");
  EXPECT_EQ(other_.holder("EfficientNMS_TRT"), "nobody");
}

TEST_P(Release, TakeoverWinsWhenStockComesLaterAndMayBeRepeated) {
  const std::string first = take_over_loaded_runtimes();
  EXPECT_TRUE(first.ends_with(", 0 of them in place of another library's"));
  tensorrt_.init_stock();
  expect_all_are_ours("");
  EXPECT_EQ(tensorrt_.holder("CropAndResizeDynamic"), "stock");
  EXPECT_EQ(take_over_loaded_runtimes(), first);
}

TEST_P(Release, AFailedTakeoverPutsStockBack) {
  tensorrt_.init_stock();
  FUNCTION_IN(tensorrt_, stand_in_refuse)("TopkLastDim");
  EXPECT_EQ(refusal(), "TensorRT's registry would not take TopkLastDim version 1; it is as it was");
  EXPECT_EQ(tensorrt_.holder("EfficientNMS_TRT"), "stock");
  EXPECT_EQ(tensorrt_.holder("TopkLastDim"), "stock");
  EXPECT_EQ(tensorrt_.holder("PerceptopsNMS"), "nobody");
}

TEST_P(Release, AnUnknownReleaseIsLeftAlone) {
  const StandIn unknown(GetParam(), kUnknownVersion);
  EXPECT_TRUE(refusal().starts_with("this process has not loaded TensorRT 10 or 11"));
  EXPECT_EQ(unknown.holder("PerceptopsNMS"), "nobody");
}

TEST_P(Release, NamespaceOnlyLeavesStockItsNames) {
  tensorrt_.init_stock();
  const PluginLibrary library(nullptr);
  const std::size_t all = library.creators().size();
  setenv("PERCEPTOPS_TENSORRT_NAMESPACE_ONLY", "1", 1);
  EXPECT_NO_THROW(take_over_loaded_runtimes());
  const auto offered = library.creators();
  unsetenv("PERCEPTOPS_TENSORRT_NAMESPACE_ONLY");

  expect_all_are_ours("perceptops");
  EXPECT_EQ(tensorrt_.holder("EfficientNMS_TRT"), "stock");
  EXPECT_EQ(offered.size(), all / 2);
  for (auto* creator : offered)
    EXPECT_STREQ(dynamic_cast<trt::IPluginCreatorV3One&>(*creator).getPluginNamespace(), "perceptops");
}

TEST_P(Release, OnlyABuildWithCudaKernelsDisplacesStock) {
  tensorrt_.init_stock();
  std::array<char, 32> message{};
  const int status =
      FUNCTION_IN(PluginLibrary(nullptr), perceptops_tensorrt_take_over)(message.data(), message.size());
  EXPECT_EQ(status, kBuiltWithCuda ? 0 : 1);
  EXPECT_EQ(tensorrt_.holder("EfficientNMS_TRT"), kBuiltWithCuda ? "other" : "stock");
  EXPECT_EQ(std::string_view(message.data()).size(), message.size() - 1);
}

TEST_P(Release, TheManualsCallSucceedsOrThrows) {
  auto* const take_over = FUNCTION_IN(PluginLibrary(nullptr), perceptops_tensorrt_take_over);
  const auto as_in_the_manual = [perceptops_tensorrt_take_over = take_over] {
    std::array<char, 512> message{};
    if (perceptops_tensorrt_take_over(message.data(), message.size()) != 0) {
      throw std::runtime_error(message.data());
    }
  };
  if (kBuiltWithCuda) {
    EXPECT_NO_THROW(as_in_the_manual());
  } else {
    EXPECT_THROW(as_in_the_manual(), std::runtime_error);
  }
}

TEST_P(Release, TheTakeoverLibraryActsOnLoadInBothOrders) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // In a process of its own, as a library's constructor runs only once.
  const auto load = [&](bool stock_first) {
    if (stock_first) tensorrt_.init_stock();
    const Library takeover(TAKEOVER_LIBRARY);
    tensorrt_.init_stock();
    std::_Exit(tensorrt_.holder("EfficientNMS_TRT") == (kBuiltWithCuda ? "other" : "stock") ? 0 : 1);
  };
  const std::string line =
      kBuiltWithCuda ? "perceptops: took over: .*" + soname() : "did NOT take over: .*no CUDA kernels";
  EXPECT_EXIT(load(true), testing::ExitedWithCode(0), line);
  EXPECT_EXIT(load(false), testing::ExitedWithCode(0), line);
}

TEST_P(Release, ErrorsReachTheLoggerOfAKnownReleaseAndElseStderr) {
  const auto fail_with = [](void* finder) {
    testing::internal::CaptureStderr();
    EXPECT_EQ(
        PluginLibrary(finder).creator("TopkLastDim").createPlugin("top", nullptr, trt::TensorRTPhase::kBUILD),
        nullptr);
    return testing::internal::GetCapturedStderr();
  };
  const std::string line = "perceptops: layer 'top': TopkLastDim: k: expected this attribute, got none\n";
  EXPECT_EQ(fail_with(tensorrt_.logger_finder()), "");
  EXPECT_EQ(tensorrt_.take_log(), "1 " + line);
  EXPECT_EQ(fail_with(other_.logger_finder()), line);
  EXPECT_EQ(other_.take_log(), "");
  EXPECT_EQ(fail_with(nullptr), line);
}

}  // namespace
}  // namespace perceptops::tensorrt
