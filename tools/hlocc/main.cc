#include "tools/hlocc/dispatch.h"

int main(int argc, char** argv) { return hlocc_main(argc, argv); }
