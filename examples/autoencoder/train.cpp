// Data-parallel training: each rank takes a share of every batch, and all of them make the same update.
#include "train.hpp"

#include <array>
#include <cstdio>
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

void load_patch(const image& picture, corner at, kiln::tensor<patches>& to, int n) {
  for (int y = 0; y < patch_side; ++y) {
    const std::uint8_t* row = picture.pixel(at.x, at.y + y);
    std::transform(row, row + row_length, &to(n, 0, y, 0), [](real level) { return level / 255 - real{0.5}; });
  }
}

void store_patch(const kiln::tensor<patches>& from, int n, corner at, image& picture) {
  for (int y = 0; y < patch_side; ++y) {
    const real* row = &from(n, 0, y, 0);
    std::transform(row, row + row_length, picture.pixel(at.x, at.y + y), [](real value) {
      return static_cast<std::uint8_t>(std::lround(255 * std::clamp<real>(value + real{0.5}, 0, 1)));
    });
  }
}

/// The whole picture through the model, patch by patch. With batch norm frozen, it needs no other rank.
image reconstruct(model& net, const image& picture) {
  const int columns = picture.width / patch_side;
  const int count = columns * (picture.height / patch_side);
  const auto batch = static_cast<int>(net.shared.batch);
  const auto corner_of = [&](int i) { return corner{i % columns * patch_side, i / columns * patch_side}; };
  image result = picture;
  net.shared.frozen = true;
  for (int first = 0; first < count; first += batch) {
    const int used = std::min(batch, count - first);
    for (int n = 0; n < used; ++n) load_patch(picture, corner_of(first + n), net.input.value, n);
    net.forward();
    for (int n = 0; n < used; ++n) store_patch(net.output.value, n, corner_of(first + n), result);
  }
  return result;
}

/// Sets the output's gradient, and returns this rank's share of the mean squared error of the whole batch.
double compare(model& net, int whole_batch) {
  const double share = 1 / static_cast<double>(patches::size(whole_batch));
  double squares = 0;
  for (kiln::index_t i = 0; i < net.input.value.size(); ++i) {
    const real error = net.output.value[i] - net.input.value[i];
    net.output.gradient[i] = static_cast<real>(2 * share) * error;
    squares += error * error;
  }
  return share * squares;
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
  outcome result{picture, picture, {}};
  if (team.index == 0) result.before = reconstruct(net, picture);

  random_numbers random;
  const auto offset_within = [&](int side) { return static_cast<int>(random.next() * (side - patch_side + 1)); };
  for (int step = 0; step < chosen.steps; ++step) {
    // Every rank draws the whole batch and keeps its share, so the number of ranks does not change what is learned.
    for (int n = 0; n < chosen.batch; ++n) {
      const corner at{offset_within(first_held_out_column(picture)), offset_within(picture.height)};
      if (first <= n && n < end) load_patch(picture, at, net.input.value, n - first);
    }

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
