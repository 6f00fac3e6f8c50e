// How a bin divides into patches. A lane of the patch's wave has PIXELS neighbours in one row.
#pragma once

J3D_CHOICE(BIN_WIDTH, 32, 16, 64);
J3D_CHOICE(BIN_HEIGHT, 32, 16, 64);
J3D_CHOICE(PATCH_WIDTH, 8, 16);
J3D_CHOICE(PIXELS, 2, 1, 4);
J3D_CONST(PATCH_HEIGHT, WAVE * PIXELS / PATCH_WIDTH);
J3D_REQUIRE(PATCH_HEIGHT <= 16, "a patch must lie within one of the convention's tiles");
J3D_CONST(PATCH_COLUMNS, BIN_WIDTH / PATCH_WIDTH);
J3D_CONST(PATCH_ROWS, BIN_HEIGHT / PATCH_HEIGHT);
J3D_CONST(PATCHES, PATCH_COLUMNS * PATCH_ROWS);
J3D_REQUIRE(PATCHES <= 32, "a pair has a bit for at most 32 patches");
