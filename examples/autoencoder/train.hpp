// Training, as the command line sees it.
#pragma once

#include <vector>

#include "pictures.hpp"
#include "ranks.hpp"

namespace autoencoder {

struct settings {
  int steps = 3000;
  int batch = 16;   ///< Over all ranks.
  int threads = 1;  ///< On each rank.
};

struct outcome {
  image before;  ///< The picture through the untrained model. Only rank 0 has it, and the next two.
  image after;
  image bilinear;  ///< The baseline: each patch pooled by 2, and enlarged again.
  std::vector<double> losses;
};

/// Every rank calls it with the same picture and settings. Rank 0 prints the progress.
outcome train(const image& picture, const settings& chosen, const ranks& team);

}  // namespace autoencoder
