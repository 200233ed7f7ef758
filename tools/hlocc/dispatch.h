// The whole command. In a wheel it is in the library that also holds the plug-in, so that there is
// one copy of LLVM.
#pragma once

extern "C" [[gnu::visibility("default")]] int hlocc_main(int argc, char** argv);
