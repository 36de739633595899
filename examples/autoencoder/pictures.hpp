// The picture that is learned, and the files that show the result.
#pragma once

#include <filesystem>
#include <span>

#include "../upscale/image.hpp"

namespace autoencoder {

using upscale::image;

inline constexpr int patch_side = 32;

/// The middle of a picture as RGB: whole patches, and at most 1024 pixels a side. Throws if it is too small.
image prepare(const image& source);

/// Training sees only the columns before this one. The rest, about a quarter, is held out.
int first_held_out_column(const image& picture);

/// The peak signal-to-noise ratio of `copy` over the held-out columns, in decibels.
double held_out_psnr(const image& picture, const image& copy);

/// Writes loss.csv and loss.svg. Throws if it cannot.
void write_losses(const std::filesystem::path& folder, std::span<const double> losses);

}  // namespace autoencoder
