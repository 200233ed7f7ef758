// The reader of XLA's protos.
#include "lib/proto/module_proto.h"
#include "tools/fuzzers/modules.h"

void hlocc::Fuzz(std::string_view input) {
  if (proto::IsHloProto(input)) FuzzModule(input);
}
