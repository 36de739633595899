// The picture that the demo uses when it is given none: a sunset over hills and a chequered plain.
#include <algorithm>
#include <array>
#include <cmath>

#include "image.hpp"

namespace upscale {
namespace {

using colour = std::array<double, 3>;

colour mix(const colour& from, const colour& to, double share) {
  colour result{};
  for (std::size_t c = 0; c < 3; ++c) result[c] = std::lerp(from[c], to[c], std::clamp(share, 0.0, 1.0));
  return result;
}

// x runs right from the centre and y up from the horizon, both in picture heights.
colour shade(double x, double y) {
  const colour glow{255, 176, 92};
  if (y < 0) {
    const double depth = 1 / (0.02 - y);
    const bool dark = std::sin(7 * x * depth) * std::sin(5 * depth) > 0;
    return mix(dark ? colour{40, 30, 62} : colour{226, 208, 190}, glow, depth / 22);
  }
  if (y < 0.045 + 0.03 * std::sin(7 * x + 1) + 0.012 * std::sin(23 * x)) return {52, 34, 72};
  if (y < 0.11 + 0.05 * std::sin(4 * x + 4) + 0.015 * std::sin(17 * x + 2)) return {128, 66, 98};
  const double distance = std::hypot(x - 0.2, y - 0.26);
  if (distance < 0.1) return {255, 244, 206};
  return mix(mix(glow, {38, 52, 128}, y / 0.6), {255, 226, 160}, 0.5 * std::exp(-9 * (distance - 0.1)));
}

}  // namespace

image generate_scene() {
  constexpr int grid = 3;  // Samples per pixel and axis, so that edges are smooth, as in a photo.
  image scene(640, 400, 3);
  for (int y = 0; y < scene.height; ++y) {
    for (int x = 0; x < scene.width; ++x) {
      colour mean{};
      for (int i = 0; i < grid * grid; ++i) {
        const int down = i / grid;
        const int across = i % grid;
        const double right = x + (across + 0.5) / grid - scene.width / 2.0;
        const double up = 0.62 * scene.height - y - (down + 0.5) / grid;
        mean = mix(mean, shade(right / scene.height, up / scene.height), 1.0 / (i + 1));
      }
      for (std::size_t c = 0; c < 3; ++c) scene.pixel(x, y)[c] = static_cast<std::uint8_t>(std::lround(mean[c]));
    }
  }
  return scene;
}

}  // namespace upscale
