// Data-parallel training: each rank takes a share of every batch, and all of them make the same update.
#include "train.hpp"

#include <array>
#include <cstdio>
#include <kiln/pool.hpp>
#include <kiln/rearrange.hpp>
#include <kiln/reduce.hpp>
#include <numeric>
#include <stdexcept>

#include "model.hpp"

namespace autoencoder {
namespace {

struct corner {
  int x;
  int y;
};

// In channels-last, a row of a patch is laid out as a row of the picture is.
constexpr int row_length = 3 * patch_side;

/// A batch of patches with the picture's 8-bit levels. The model sees those as -0.5 to 0.5.
class patch_levels {
 public:
  explicit patch_levels(kiln::index_t batch) : levels_(batch) {}

  void cut(const image& picture, corner at, int n) {
    for (int y = 0; y < patch_side; ++y) std::copy_n(picture.pixel(at.x, at.y + y), row_length, &levels_(n, 0, y, 0));
  }
  void paste(image& picture, corner at, int n) const {
    for (int y = 0; y < patch_side; ++y) std::copy_n(&levels_(n, 0, y, 0), row_length, picture.pixel(at.x, at.y + y));
  }

  void to(kiln::tensor<patches>& values) const {
    kiln::check(kiln::elementwise([](auto level) { return level / 255 - 0.5; }, kiln::as_real(levels_, {}), values));
  }
  void from(const kiln::tensor<patches>& values) {
    kiln::check(kiln::elementwise([](auto value) { return (value + 0.5) * 255; }, values, kiln::as_real(levels_, {})));
  }

 private:
  kiln::tensor<patches::with_element<std::uint8_t>> levels_;
};

/// The whole picture, a batch of patches at a time, through `run()`, which goes from the model's input to its output.
template <class F>
image through_patches(model& net, const image& picture, F run) {
  const int columns = picture.width / patch_side;
  const int count = columns * (picture.height / patch_side);
  const auto batch = static_cast<int>(net.shared.batch);
  const auto corner_of = [&](int i) { return corner{i % columns * patch_side, i / columns * patch_side}; };
  image result = picture;
  patch_levels levels(batch);
  for (int first = 0; first < count; first += batch) {
    const int used = std::min(batch, count - first);
    for (int n = 0; n < used; ++n) levels.cut(picture, corner_of(first + n), n);
    levels.to(net.input.value);
    run();
    levels.from(net.output.value);
    for (int n = 0; n < used; ++n) levels.paste(result, corner_of(first + n), n);
  }
  return result;
}

/// With batch norm frozen, it needs no other rank.
image reconstruct(model& net, const image& picture) {
  net.shared.frozen = true;
  return through_patches(net, picture, [&] { net.forward(); });
}

image pool_and_interpolate(model& net, const image& picture) {
  using pool = kiln::avg_pool<patches, kiln::pool_config{.kernel = 2}>;
  kiln::tensor<pool::dst> pooled(net.shared.batch);
  return through_patches(net, picture, [&] {
    kiln::check(pool::forward({.src = net.input.value, .dst = pooled}));
    kiln::check(kiln::resize<kiln::resize_config{.mode = kiln::resize_mode::linear}>(pooled, net.output.value));
  });
}

/// Sets the output's gradient, and returns this rank's share of the mean squared error of the whole batch.
double compare(model& net, int whole_batch) {
  const double share = 1 / static_cast<double>(patches::size(whole_batch));
  const auto& x = net.input.value;
  const auto& y = net.output.value;
  auto& squares = net.input.gradient;  // Nothing else uses it.
  kiln::static_tensor<kiln::spec<real, kiln::channels_first, 1, 1>> total;
  kiln::check(kiln::elementwise([&](auto a, auto b) { return 2 * share * (a - b); }, y, x, net.output.gradient));
  kiln::check(kiln::elementwise([](auto a, auto b) { return (a - b) * (a - b); }, y, x, squares));
  kiln::check(kiln::sum(squares, total));
  return share * total[0];
}

void show_progress(const std::vector<double>& losses, int steps, bool frozen) {
  const int period = std::max(steps / 20, 1);
  const auto done = static_cast<int>(losses.size());
  if (done % period != 0) return;
  std::printf("step %*d of %d: loss %.6f%s\n", std::snprintf(nullptr, 0, "%d", steps), done, steps,
              std::accumulate(losses.end() - period, losses.end(), 0.0) / period, frozen ? ", batch norm frozen" : "");
  std::fflush(stdout);
}

}  // namespace

outcome train(const image& picture, const settings& chosen, const ranks& team) {
  const auto first_patch_of = [&](int rank) { return (chosen.batch * rank + team.count - 1) / team.count; };
  const int first = first_patch_of(team.index);
  const int end = first_patch_of(team.index + 1);
  context shared{.team = team, .threads = kiln::thread_pool(chosen.threads), .batch = end - first};
  model net(shared);
  adam optimizer(shared.learned);
  outcome result{picture, picture, picture, {}};
  if (team.index == 0) {
    result.before = reconstruct(net, picture);
    result.bilinear = pool_and_interpolate(net, picture);
  }

  patch_levels levels(shared.batch);
  random_numbers random;
  const auto offset_within = [&](int side) { return static_cast<int>(random.next() * (side - patch_side + 1)); };
  for (int step = 0; step < chosen.steps; ++step) {
    // Every rank draws the whole batch and keeps its share, so the number of ranks does not change what is learned.
    for (int n = 0; n < chosen.batch; ++n) {
      const corner at{offset_within(first_held_out_column(picture)), offset_within(picture.height)};
      if (first <= n && n < end) levels.cut(picture, at, n - first);
    }
    levels.to(net.input.value);

    // A batch's own statistics speed up early learning, but they erase its mean colour, which the model must keep.
    shared.frozen = 4 * step >= chosen.steps;
    net.forward();
    std::array loss{compare(net, chosen.batch)};
    net.backward();
    kiln::check(team.group.sum(shared.learned.gradients));
    kiln::check(team.group.sum(loss));
    if (!std::isfinite(loss[0])) throw std::runtime_error("training diverged");
    optimizer.step(0.01 * (chosen.steps - step) / chosen.steps);

    result.losses.push_back(loss[0]);
    if (team.index == 0) show_progress(result.losses, chosen.steps, shared.frozen);
  }
  if (team.index == 0) result.after = reconstruct(net, picture);
  return result;
}

}  // namespace autoencoder
