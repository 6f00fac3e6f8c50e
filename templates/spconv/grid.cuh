// Reading sites and numbering their cells. The template declares DIMS first.
#pragma once

#include "common/fault.cuh"
#include "spconv/grid.h"

struct Site {
  int at[1 + DIMS];
};

DEVICE int rows_in_use(const SiteList &sites) { return rows_in_use(sites.device_rows, sites.capacity); }

DEVICE Site load_site(const SiteList &sites, int row) {
  Site site;
#pragma unroll
  for (int column = 0; column <= DIMS; column++)
    site.at[column] = sites.coords[row * sites.stride + column];
  return site;
}

DEVICE void store_site(int *coords, i64 stride, int row, const Site &site) {
#pragma unroll
  for (int column = 0; column <= DIMS; column++)
    coords[row * stride + column] = site.at[column];
}

DEVICE bool is_inside(const Grid &grid, const Site &site) {
  bool inside = true;
#pragma unroll
  for (int column = 0; column <= DIMS; column++)
    inside &= u32(site.at[column]) < u32(grid.extent[column]);
  return inside;
}

// As is_inside, but a site outside the grid is recorded as a fault.
DEVICE bool check_inside(Fault *record, const Grid &grid, const Site &site, int row) {
#pragma unroll
  for (int column = 0; column <= DIMS; column++)
    if (u32(site.at[column]) >= u32(grid.extent[column])) {
      record_fault(record, {FAULT_COORDINATE, column, row, site.at[column], grid.extent[column]});
      return false;
    }
  return true;
}

// Row-major, and below 2^63 for a site inside the grid.
DEVICE u64 cell_of(const Grid &grid, const Site &site) {
  u64 cell = 0;
#pragma unroll
  for (int column = 0; column <= DIMS; column++)
    cell = cell * u32(grid.extent[column]) + u32(site.at[column]);
  return cell;
}
