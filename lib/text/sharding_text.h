// The text of a Sharding, which has three forms:
//
//   words  {devices=[2,1,2]<=[4] last_tile_dim_replicate shard_as 1 metadata={op_name="x"}}
//   named  {mesh['a'=2,'b'=2], [{'a'}, {?}], unreduced={'b'}}
//   tuple  {{replicated}, {maximal device=0}}
#pragma once

#include <string>

#include "lib/ir/devices.h"
#include "lib/text/lexer.h"

namespace hlocc {

Sharding ParseSharding(Lexer& lexer);
std::string ShardingText(const Sharding& sharding);

}  // namespace hlocc
