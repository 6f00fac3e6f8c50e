/* write_header FILE: prints the header of a built-in declaration. Unlike the command, this builds without the
 * headers that it writes. */
#include <stdio.h>

#include <jit3d/op.h>

#include "base/resources.h"

const EmbeddedFile EMBEDDED_FILES[] = {{0}};

static j3d_status print(void *file, const char *text) {
  return fputs(text, file) < 0 ? J3D_ERROR_IO : J3D_OK;
}

int main(int count, char **arguments) {
  if (count == 2 && j3d_declaration_header(arguments[1], "j3d_", print, stdout) == J3D_OK)
    return 0;
  fprintf(stderr, "%s\n", count == 2 ? j3d_last_error() : "usage: write_header FILE");
  return 1;
}
