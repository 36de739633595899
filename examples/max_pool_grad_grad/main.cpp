// The example of Ascend's max_pooling3d_grad_grad, on a CPU: float16 in the layout ndc1hwc0, 32 channels of
// 416 x 416 x 416, kernel 3, stride 2 and SAME padding. It needs 10.4 GB of memory; --small takes a side of 26.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <kiln/pool.hpp>
#include <new>
#include <random>
#include <string_view>
#include <vector>

namespace {

using kiln::float16;
using kiln::index_t;

constexpr index_t channels = 32;

template <index_t Side>
using pool =
    kiln::max_pool<kiln::spec<float16, kiln::ndc1hwc0, 1, channels, Side, Side, Side>,
                   kiln::pool_config{.kernel = 3, .stride = 2, .padding_mode = kiln::padding_mode::same_upper}>;

/// An executor that runs tasks in turn, shows how far it has come, and keeps the time.
struct progress {
  const char* label;
  double seconds = 0;

  static int threads() { return 1; }

  template <class Task>
  void run(index_t tasks, Task task) {
    std::fprintf(stderr, "%-24s", label);
    const auto start = std::chrono::steady_clock::now();
    for (index_t i = 0, dots = 0; i < tasks; ++i) {
      task(i, 0);
      for (; dots < 40 * (i + 1) / tasks; ++dots) std::fputc('.', stderr);
    }
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    std::fprintf(stderr, " %.2f s\n", seconds);
  }
};

/// Fills a tensor with whole numbers below `Levels`, less half of that. Few levels make many ties.
template <int Levels, class Spec>
void fill(const char* label, kiln::tensor<Spec>& tensor, std::uint64_t state) {
  std::vector<float16> levels(Levels);
  for (int i = 0; i < Levels; ++i) levels[i] = float16(i - Levels / 2);
  const index_t slices = Spec::dims[2];
  const index_t length = tensor.size() / slices;
  progress{label}.run(slices, [&](index_t slice, int /*thread*/) {
    for (index_t i = slice * length; i < (slice + 1) * length; i += 4) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      for (int j = 0; j < 4; ++j) tensor[i + j] = levels[(state >> (52 - 12 * j)) % Levels];
    }
  });
}

/// Reads every byte once, as fast as this program can: the yardstick for grad_grad.
template <class Spec>
double seconds_to_read(const char* label, const kiln::tensor<Spec>& tensor) {
  const index_t slices = Spec::dims[2];
  const auto bytes = static_cast<std::size_t>(tensor.size() / slices) * sizeof(float16);
  progress timer{label};
  timer.run(slices, [&](index_t slice, int /*thread*/) {
    // A word of each cache line is enough to fetch it. Four parts at once keep more fetches in flight.
    const auto* const first = reinterpret_cast<const volatile unsigned char*>(tensor.data()) + slice * bytes;
    for (std::size_t i = 0; i < bytes / 4; i += 64) {
      for (std::size_t part = 0; part < 4; ++part) static_cast<void>(first[part * (bytes / 4) + i]);
    }
  });
  return timer.seconds;
}

using position = std::array<index_t, 3>;

/// The first maximum of the window at `o`. The side is even, so SAME pads only the far ends.
template <class Spec>
position find_winner(const kiln::tensor<Spec>& x, index_t c, const position& o) {
  constexpr index_t side = Spec::dims[2];
  position best{2 * o[0], 2 * o[1], 2 * o[2]};
  for (index_t d = 2 * o[0]; d < std::min(2 * o[0] + 3, side); ++d) {
    for (index_t h = 2 * o[1]; h < std::min(2 * o[1] + 3, side); ++h) {
      for (index_t w = 2 * o[2]; w < std::min(2 * o[2] + 3, side); ++w) {
        if (x(0, c, d, h, w) > x(0, c, best[0], best[1], best[2])) best = {d, h, w};
      }
    }
  }
  return best;
}

template <index_t Side>
bool run() {
  using op = pool<Side>;
  using src = typename op::src;
  using dst = typename op::dst;
  constexpr index_t half = dst::dims[2];
  static_assert(half == Side / 2 && Side % 2 == 0);
  std::printf("%td channels of %td^3 to %td^3 on %s: %td elements in, %.2f GB of tensors\n", channels, Side, half,
              kiln::isa, src::size(), 4e-9 * static_cast<double>(src::size() + dst::size()));
  std::fflush(stdout);

  // The names are Ascend's: orig_input, grad_grad and orig_output give the result. No assist tensor is needed.
  kiln::tensor<src> orig_input;
  fill<64>("making orig_input", orig_input, 1);
  kiln::tensor<src> grad_grad;
  fill<4096>("making grad_grad", grad_grad, 2);
  kiln::tensor<dst> orig_output;
  kiln::tensor<dst> result;
  kiln::check(op::forward({.src = orig_input, .dst = orig_output}, progress{"forward"}));

  progress timer{"grad_grad"};
  kiln::check(op::grad_grad(
      {.src = orig_input, .dst = orig_output, .diff_diff_src = grad_grad, .diff_diff_dst = result}, timer));
  const double reading = seconds_to_read("reading orig_input", orig_input) +
                         seconds_to_read("reading grad_grad", grad_grad) +
                         seconds_to_read("reading orig_output", orig_output);
  std::printf("grad_grad took %.2f times as long as reading its inputs once, with %zu bytes of scratch\n",
              timer.seconds / reading, kiln::scratch_bytes<op, kiln::pass::grad_grad>());

  // Each coordinate is drawn from beyond its range and clamped, so that faces, edges and corners get their share.
  constexpr index_t samples = 200'000;
  std::mt19937_64 random(3);
  std::uniform_int_distribution<index_t> coordinate(-half / 8, half + half / 8);
  index_t wrong = 0;
  progress{"checking"}.run(samples, [&](index_t sample, int /*thread*/) {
    const index_t c = sample % channels;
    position o;
    for (index_t& i : o) i = std::clamp<index_t>(coordinate(random), 0, half - 1);
    const auto [d, h, w] = find_winner(orig_input, c, o);
    const bool right = orig_output(0, c, o[0], o[1], o[2]) == orig_input(0, c, d, h, w) &&
                       result(0, c, o[0], o[1], o[2]) == grad_grad(0, c, d, h, w);
    if (!right && wrong++ == 0) std::printf("wrong at channel %td, (%td, %td, %td)\n", c, o[0], o[1], o[2]);
  });
  std::printf("%td of %td sampled outputs agree with a naive search\n", samples - wrong, samples);
  return wrong == 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view option = argc > 1 ? argv[1] : "";
  if (argc > 2 || (argc == 2 && option != "--small")) {
    const bool asked = argc == 2 && option == "--help";
    std::fputs("usage: max_pool_grad_grad [--small]\n", asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  try {
    return (option == "--small" ? run<26>() : run<416>()) ? 0 : 1;
  } catch (const std::bad_alloc&) {
    std::fputs("max_pool_grad_grad: there is not enough memory for the tensors; try --small\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "max_pool_grad_grad: %s\n", error.what());
  }
  return 1;
}
