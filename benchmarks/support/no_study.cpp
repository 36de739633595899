// The linker takes this from the archive only for a program that has no study of its own.
#include "support/session.hpp"

void bench::add_study(session& /*unused*/) {}
