// What the program and its platform, the board or the host, ask of each other.
#pragma once

/// Feeds the model a made-up signal, and prints every result. Returns whether all calls succeeded.
bool run_program();

void print(const char* text);
