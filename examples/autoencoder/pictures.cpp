#include "pictures.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace autoencoder {
namespace {

void write_text(const std::filesystem::path& path, const std::string& text) {
  upscale::check_writable(path);
  std::ofstream file(path);
  file << text;
  file.close();
  if (!file) throw std::runtime_error("cannot write '" + path.string() + "'");
}

/// The loss on a logarithmic axis, with a line at each power of ten.
std::string plot(std::span<const double> losses) {
  constexpr int left = 70;
  constexpr int right = 620;
  constexpr int top = 40;
  constexpr int bottom = 360;
  const auto power = [](double loss) { return std::log10(std::max(loss, 1e-12)); };
  const auto [least, most] = std::minmax_element(losses.begin(), losses.end());
  const auto low = static_cast<int>(std::floor(power(*least)));
  const auto high = static_cast<int>(std::floor(power(*most))) + 1;
  const auto height = [&](double p) { return bottom - (bottom - top) * (p - low) / (high - low); };

  std::ostringstream svg;
  const auto label = [&](double x, double y, const char* anchor, const std::string& text) {
    svg << "<text x='" << x << "' y='" << y << "' text-anchor='" << anchor << "'>" << text << "</text>\n";
  };
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='400' font-family='sans-serif' font-size='14'>\n"
      << "<rect width='640' height='400' fill='white'/>\n";
  label(left, top - 16, "start", "Mean squared error of each training batch");
  label(left, bottom + 22, "start", "step 1");
  label(right, bottom + 22, "end", "step " + std::to_string(losses.size()));
  for (int p = low; p <= high; ++p) {
    svg << "<path d='M" << left << ' ' << height(p) << 'H' << right << "' stroke='#ccc'/>\n";
    label(left - 8, height(p) + 5, "end", "1e" + std::to_string(p));
  }
  const double step = (right - left) / std::max(static_cast<double>(losses.size()) - 1, 1.0);
  svg << "<polyline fill='none' stroke='#b4451f' stroke-width='0.7' points='";
  for (std::size_t i = 0; i < losses.size(); ++i) {
    svg << left + step * static_cast<double>(i) << ',' << height(power(losses[i])) << ' ';
  }
  svg << "'/>\n</svg>\n";
  return svg.str();
}

}  // namespace

image prepare(const image& source) {
  if (source.width < 4 * patch_side || source.height < patch_side) {
    throw std::runtime_error("the picture must be at least " + std::to_string(4 * patch_side) + " x " +
                             std::to_string(patch_side));
  }
  const auto kept = [](int side) { return std::min(side, 1024) / patch_side * patch_side; };
  image result(kept(source.width), kept(source.height), 3);
  for (int y = 0; y < result.height; ++y) {
    for (int x = 0; x < result.width; ++x) {
      const std::uint8_t* from =
          source.pixel(x + (source.width - result.width) / 2, y + (source.height - result.height) / 2);
      for (int c = 0; c < 3; ++c) result.pixel(x, y)[c] = from[source.channels < 3 ? 0 : c];
    }
  }
  return result;
}

int first_held_out_column(const image& picture) { return picture.width - picture.width / patch_side / 4 * patch_side; }

double held_out_psnr(const image& picture, const image& copy) {
  const int first = first_held_out_column(picture);
  const int samples = 3 * (picture.width - first);
  double squares = 0;
  for (int y = 0; y < picture.height; ++y) {
    for (int i = 0; i < samples; ++i) squares += std::pow(picture.pixel(first, y)[i] - copy.pixel(first, y)[i], 2);
  }
  return 10 * std::log10(255.0 * 255 * samples * picture.height / squares);
}

void write_losses(const std::filesystem::path& folder, std::span<const double> losses) {
  std::ostringstream table;
  table.precision(17);
  table << "step,loss\n";
  for (std::size_t i = 0; i < losses.size(); ++i) table << i + 1 << ',' << losses[i] << '\n';
  write_text(folder / "loss.csv", table.str());
  write_text(folder / "loss.svg", plot(losses));
}

}  // namespace autoencoder
