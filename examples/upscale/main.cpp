// kiln's demo: doubles the size of a picture. resample.cpp holds the deconvolution.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <kiln/tensor.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "image.hpp"

namespace {

constexpr const char* usage = "usage: scripts/demo [--] [picture.png|picture.jpg [output.png]]";

void run(const std::vector<std::string>& paths) {
  if (paths.size() > 2) throw std::runtime_error(usage);
  const std::string output = paths.size() == 2 ? paths[1] : "upscaled.png";
  upscale::check_writable(output);
  if (std::error_code absent; !paths.empty() && std::filesystem::equivalent(paths[0], output, absent)) {
    throw std::runtime_error("'" + output + "' is the input; name another output after it");
  }

  const upscale::image source = paths.empty() ? upscale::generate_scene() : upscale::read_image(paths[0]);
  const auto start = std::chrono::steady_clock::now();
  const auto [picture, kiln_seconds] = upscale::double_size(source);
  const std::chrono::duration<double> total = std::chrono::steady_clock::now() - start;

  std::printf("Upscaled %s from %d x %d to %d x %d, with a Lanczos-3 kernel.\n",
              paths.empty() ? "a generated scene" : paths[0].c_str(), source.width, source.height, picture.width,
              picture.height);
  std::printf("Instruction set: %s, on one thread\n", kiln::isa);
  std::printf("Deconvolution: %.2f ms, or %.0f million output pixels a second (%.2f ms with 8-bit conversion)\n",
              kiln_seconds * 1e3, 1e-6 * picture.width * picture.height / kiln_seconds, total.count() * 1e3);
  std::fflush(stdout);  // Compressing a large PNG takes far longer than the rest.
  upscale::write_png(output, picture);
  std::printf("Wrote %s\n", output.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && (arguments[0] == "-h" || arguments[0] == "--help")) {
    std::puts(usage);
    return 0;
  }
  if (!arguments.empty() && arguments[0] == "--") arguments.erase(arguments.begin());
  try {
    run(arguments);
  } catch (const std::exception& error) {
    std::string message = error.what();
    std::replace(message.begin(), message.end(), '\n', ' ');
    std::fprintf(stderr, "upscale: %s\n", message.c_str());
    return 1;
  }
}
