#include <bit>

#include "core/workspace.h"
#include "cpu/team.h"
#include "ops/boxes/decode/rules.h"

// The first pass marks and counts the anchors that pass, a chunk at a time. In the second, each chunk writes
// its boxes where the counts before it end, and clears the padding that lies in its own rows.
namespace perceptops::decode_boxes {
namespace {

constexpr std::int32_t kWordRows = 32;
constexpr std::int32_t kChunkRows = 4096;

struct Chunk {
  std::uint32_t passed[kChunkRows / kWordRows];  // a bit for each row
  std::int32_t count;
  std::int32_t first_box;
};

struct Scratch {
  Scratch(const Problem& p, Workspace& workspace)
      : per_sample(ceil_div(p.rows, kChunkRows)), chunks(workspace.take<Chunk>(p.batch * per_sample)) {}

  std::int64_t per_sample;
  Chunk* chunks;
};

/// A test that compilers vectorise, and that most runs of rows fail.
bool any_reaches(const float* logits, std::int32_t count, float min_logit) {
  std::int32_t reached = 0;
  for (std::int32_t i = 0; i < count; ++i) reached += logits[i] >= min_logit ? 1 : 0;
  return reached != 0;
}

void mark(const Problem& p, std::int64_t sample, std::int32_t first, Chunk& chunk) {
  chunk = {};
  for (std::int32_t at = 0; at < std::min(kChunkRows, p.rows - first); at += kWordRows) {
    const std::int32_t rows = std::min(kWordRows, p.rows - first - at);
    const float* logits = p.logits + (sample * p.rows + first + at) * p.class_count;
    if (!any_reaches(logits, rows * p.class_count, p.min_logit)) continue;
    std::uint32_t word = 0;
    for (std::int32_t i = 0; i < rows; ++i) word |= (passes(p, sample, first + at + i) ? 1U : 0U) << i;
    chunk.passed[at / kWordRows] = word;
    chunk.count += std::popcount(word);
  }
}

void write(const Problem& p, std::int64_t sample, std::int32_t first, const Chunk& chunk) {
  const auto box_at = [&](std::int32_t row) { return p.boxes + (sample * p.rows + row) * kBoxValues; };
  std::int32_t box = chunk.first_box;
  for (std::int32_t at = 0; at < kChunkRows; at += kWordRows) {
    for (std::uint32_t word = chunk.passed[at / kWordRows]; word != 0; word &= word - 1) {
      decode_row(p, sample, first + at + std::countr_zero(word), box_at(box++));
    }
  }
  const std::int32_t end = std::min(first + kChunkRows, p.rows);
  std::fill(box_at(std::clamp(p.count[sample], first, end)), box_at(end), 0.0F);
}

void run(const Problem& p, const Call& call) {
  Workspace workspace(call.context);
  const Scratch scratch(p, workspace);
  const cpu::Team team(call.context, p.batch * p.rows * 3);
  const auto for_each_chunk = [&](const auto& step) {
    team.parallel_ranges(
        p.batch * scratch.per_sample, [&](std::int64_t begin, std::int64_t end, int /*member*/) {
          for (std::int64_t i = begin; i < end; ++i) {
            const auto first = static_cast<std::int32_t>(i % scratch.per_sample * kChunkRows);
            step(p, i / scratch.per_sample, first, scratch.chunks[i]);
          }
        });
  };
  for_each_chunk(mark);
  for (std::int64_t sample = 0; sample < p.batch; ++sample) {
    p.count[sample] = 0;
    for (std::int64_t i = sample * scratch.per_sample; i < (sample + 1) * scratch.per_sample; ++i) {
      scratch.chunks[i].first_box = p.count[sample];
      p.count[sample] += scratch.chunks[i].count;
    }
  }
  for_each_chunk(write);
}

}  // namespace

const Backend<Problem> kCpuBackend{.kernels = {}, .workspace_size = size_of_scratch<Scratch>, .run = run};

}  // namespace perceptops::decode_boxes
