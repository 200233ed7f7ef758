// The text of grids and meshes of devices, and of the groups of a collective.
//
//   grid    [2,2]0,1,2,3   [2,2]<=[2,2]T(1,0)
//   mesh    mesh['a'=2,'b'=4], device_ids=([2,4]T(1,0))
//   axes    {'a','b':(2)2}
//   groups  {{0,1},{2,3}}, or a grid with a row for each, or a mesh and then axes
#pragma once

#include <span>
#include <string>

#include "lib/ir/devices.h"
#include "lib/text/lexer.h"

namespace hlocc {

DeviceGrid ParseDeviceGrid(Lexer& lexer);
Mesh ParseMesh(Lexer& lexer);  // After the word `mesh`.
MeshAxis ParseMeshAxis(Lexer& lexer, const Mesh& mesh);
std::vector<MeshAxis> ParseMeshAxes(Lexer& lexer, const Mesh& mesh);
DeviceGroups ParseDeviceGroups(Lexer& lexer);

std::string DeviceGridText(const DeviceGrid& grid);
std::string MeshText(const Mesh& mesh);
std::vector<std::string> MeshAxisTexts(std::span<const MeshAxis> axes, const Mesh& mesh);
std::string DeviceGroupsText(const DeviceGroups& groups);

}  // namespace hlocc
