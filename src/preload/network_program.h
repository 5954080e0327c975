// Whether the library can keep a program's sockets within the lab.
#pragma once

#include <stdbool.h>

// The dynamic linker or a tool of valgrind, which loads the library into the program that it is given.
bool is_loader(const char* path);

// Says why not, as in "it is linked statically". NULL if it can, or if the kernel would not run it either.
const char* why_program_escapes(const char* path);
