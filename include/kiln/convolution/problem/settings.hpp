// The settings of conv and deconv that pass unchanged to the engine.
#pragma once

namespace kiln {

enum class algorithm { automatic, direct, winograd };

/// Where forward adds its `.residual`.
enum class residual { none, before_activation, after_activation };

}  // namespace kiln
