// Runs an exported int8 classifier on each input of a file. Nothing here is on a heap, and the weights are in flash.
#include <algorithm>
#include <array>

#include "board.hpp"
#include "model.hpp"

namespace {

constinit const model::network network;
kiln::static_tensor<model::network::src> input;
kiln::static_tensor<model::network::dst> scores;
std::array<std::byte, kiln::scratch_bytes<model::network, kiln::pass::forward>()> scratch;
kiln::status status;

void classify() { status = network.forward({.src = input, .dst = scores, .scratch = scratch}); }

template <class... Parts>
void print_line(Parts... parts) {
  (print(parts), ...);
  print("\n");
}

}  // namespace

bool run_program() {
  constexpr std::size_t input_bytes = input.size() * sizeof input[0];
  std::int32_t instructions = 0;
  std::size_t got = 0;
  for (int number = 0; (got = read_input(input.data(), input_bytes)) == input_bytes; ++number) {
    instructions = count_instructions(classify);
    if (!status.ok()) {
      print_line(status.argument, ": ", status.message());
      return false;
    }
    print_line("Input ", number, " is of class ", std::max_element(scores.begin(), scores.end()) - scores.begin());
    if (!write_output(scores.data(), scores.size() * sizeof scores[0])) return false;
  }
  if (got != 0 || instructions == 0) {
    print_line("The inputs must be whole tensors of ", static_cast<std::int32_t>(input_bytes), " bytes.");
    return false;
  }
  print_line("Instructions ", instructions, " for one input");
  print_line("Stack        ", stack_used(), " bytes");
  return true;
}
