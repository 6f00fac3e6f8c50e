// The records of the tree that tree.h describes.
#pragma once

#include "points/clouds.cuh"
#include "points/position.cuh"
#include "points/tree.h"

constexpr int NO_ROW = 0x7fffffff;

struct alignas(16) TreePoint {
  Position at; // all NaN if the caller's was not finite
  int row;
};

// Of the finite points below it. With none, `low` is above `high`.
struct alignas(16) TreeNode {
  Position low;
  int lowest_row;
  Position high;
  int unused;
};

static_assert(sizeof(TreePoint) == TREE_POINT_BYTES && sizeof(TreeNode) == TREE_NODE_BYTES);

DEVICE TreePoint *points_of(const Tree &tree) { return static_cast<TreePoint *>(tree.points); }

DEVICE TreeNode *nodes_of(const Tree &tree, int level) {
  return static_cast<TreeNode *>(tree.nodes) + tree.first_nodes[level];
}

// Turns the bits of floats into integers of the same order, and back.
DEVICE int in_order(int bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; }

DEVICE float wave_least(float x) { return float_of_bits(in_order(wave_min(in_order(int(bits_of(x)))))); }
DEVICE float wave_most(float x) { return -wave_least(-x); }

DEVICE TreeNode empty_node() {
  const float far = float_of_bits(INFINITY_BITS);
  return {{far, far, far}, NO_ROW, {-far, -far, -far}, 0};
}

DEVICE TreeNode node_of_wave(const TreeNode &own) {
  return {{wave_least(own.low.x), wave_least(own.low.y), wave_least(own.low.z)},
          wave_min(own.lowest_row),
          {wave_most(own.high.x), wave_most(own.high.y), wave_most(own.high.z)},
          0};
}
