// Trains a small autoencoder on patches of one picture, alone or under mpirun. docs/training.md describes it.
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "train.hpp"

namespace autoencoder {
namespace {

namespace fs = std::filesystem;

constexpr const char* usage =
    "usage: autoencoder [--steps N] [--batch N] [--threads N] [--output FOLDER] [--] [picture.png|picture.jpg]";

struct command {
  settings chosen;
  fs::path folder = "autoencoder_output";
  std::vector<std::string> pictures = {};
  bool help = false;
};

int parse_count(const std::string& option, const std::string& text, int most) {
  int value = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || value < 1 || value > most) {
    throw std::runtime_error(option + " takes a number from 1 to " + std::to_string(most) + ", not '" + text + "'");
  }
  return value;
}

command parse(const std::vector<std::string>& words, const ranks& team) {
  // mpirun gives each rank one core by default.
  const int cores = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8);
  command result{.chosen = {.threads = team.count > 1 ? 1 : cores}};
  bool options = true;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const auto value = [&] {
      return ++i < words.size() ? words[i] : throw std::runtime_error(word + " needs a value");
    };
    if (!options || !word.starts_with('-')) {
      result.pictures.push_back(word);
    } else if (word == "--") {
      options = false;
    } else if (word == "--steps") {
      result.chosen.steps = parse_count(word, value(), 10'000'000);
    } else if (word == "--batch") {
      result.chosen.batch = parse_count(word, value(), 1024);
    } else if (word == "--threads") {
      result.chosen.threads = parse_count(word, value(), 1024);
    } else if (word == "--output") {
      result.folder = value();
    } else if (word == "-h" || word == "--help") {
      result.help = true;
    } else {
      throw std::runtime_error(usage);
    }
  }
  if (result.pictures.size() > 1) throw std::runtime_error(usage);
  return result;
}

/// Before training, so that a bad folder does not waste it.
void prepare_folder(const command& given) {
  std::error_code error;
  fs::create_directories(given.folder, error);
  if (error) throw std::runtime_error("cannot make the folder '" + given.folder.string() + "': " + error.message());
  for (const char* name : {"original.png", "before.png", "after.png", "bilinear.png", "loss.csv", "loss.svg"}) {
    upscale::check_writable(given.folder / name);
    if (!given.pictures.empty() && fs::equivalent(given.pictures[0], given.folder / name, error)) {
      throw std::runtime_error("'" + given.pictures[0] + "' would be overwritten; name another --output");
    }
  }
}

void run(const command& given, const ranks& team) {
  if (given.help) {
    if (team.index == 0) std::puts(usage);
    return;
  }
  const image picture =
      prepare(given.pictures.empty() ? upscale::generate_scene() : upscale::read_image(given.pictures[0]));
  if (team.index == 0) {
    prepare_folder(given);
    std::printf("Training on the left %d columns of %d x %d. Ranks: %d. Threads on each: %d. Instruction set: %s.\n",
                first_held_out_column(picture), picture.width, picture.height, team.count, given.chosen.threads,
                kiln::isa);
  }
  const auto start = std::chrono::steady_clock::now();
  const outcome result = train(picture, given.chosen, team);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (team.index != 0) return;

  std::printf("Trained in %.1f s. On the columns that were held out:\n", elapsed.count());
  const auto report = [&](const char* name, const image& copy) {
    std::printf("  %-12s %6.2f dB\n", name, held_out_psnr(picture, copy));
    upscale::write_png(given.folder / name, copy);
  };
  report("before.png", result.before);
  report("bilinear.png", result.bilinear);
  report("after.png", result.after);
  upscale::write_png(given.folder / "original.png", picture);
  write_losses(given.folder, result.losses);
  std::printf("Wrote those, original.png, loss.svg and loss.csv in %s\n", given.folder.string().c_str());
}

}  // namespace
}  // namespace autoencoder

int main(int argc, char** argv) {
  const autoencoder::ranks team{};
  try {
    autoencoder::run(autoencoder::parse({argv + 1, argv + argc}, team), team);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "autoencoder: %s\n", error.what());
    team.stop_others();
    return 1;
  }
}
