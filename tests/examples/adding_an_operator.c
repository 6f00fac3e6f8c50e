/* docs/adding-an-operator.md, followed as a user would. */
#include "tests/support/recorded.h"

#define PAGE "docs/adding-an-operator.md"

/* Each fenced block of a language in turn, and then NULL. */
static const char *next_block(const char **rest, const char *language) {
  const char *fence = text_of("```%s\n", language), *start = strstr(*rest, fence);
  if (!start)
    return NULL;
  start += strlen(fence);
  *rest = strstr(start, "```");
  return text_of("%.*s", (int)(*rest - start), start);
}

Test(adding_an_operator, the_page_quotes_the_example) {
  static const char *const LANGUAGES[] = {"yaml", "cpp", "c"};
  const char *files = shell("cat $ROOT/examples/interpolate/*").out, *block;
  for (int i = 0; i < COUNT_OF(LANGUAGES); i++) {
    int count = 0;
    for (const char *rest = read_whole(PAGE).data; (block = next_block(&rest, LANGUAGES[i])); count++)
      cr_assert(strstr(files, block), "examples/interpolate/ lacks:\n%s", block);
    cr_assert_gt(count, 0);
  }
}

/* It answers for the checkout, as if that were installed. */
static void stand_in_for_pkg_config(void) {
#ifdef __SANITIZE_ADDRESS__
  const char *flags = "-fsanitize=address,undefined";
#else
  const char *flags = "";
#endif
  write_scratch("bin/pkg-config", text_of("#!/bin/sh\n[ $1 = --variable=datadir ] && echo \"$ROOT\" && exit\n"
                                          "echo %s -Wall -Werror -I$ROOT/include -L$JIT3D_TEST_BUILD -ljit3d "
                                          "-Wl,-rpath,$JIT3D_TEST_BUILD\n",
                                          flags));
}

static void save(const char *name, char kind, int64_t rows, int64_t cols, const void *values) {
  const Array array = {NULL, kind, 4, 2, {rows, cols}, rows * cols, (void *)values};
  cr_assert(array_write_npy(scratch(name), &array), "%s", failure_message());
}

static void follow_the_page(const char *backend) {
  const char *script = "", *block;
  for (const char *rest = read_whole(PAGE).data; (block = next_block(&rest, "sh"));)
    script = text_of("%s%s", script, block);
  write_scratch("script", script);
  stand_in_for_pkg_config();
  save("f.npy", 'f', 3, 1, (float[]){10, 20, 40});
  save("i.npy", 'i', 1, 3, (int32_t[]){2, -1, 0});
  save("w.npy", 'f', 1, 3, (float[]){2, 3, 4});
  const Run run = shell(
      "chmod +x bin/pkg-config && export ROOT && PATH=$PWD/bin:$PATH JIT3D_BACKEND=%s JIT3D_CACHE=cache.db "
      "sh -eux script",
      backend);
  cr_assert_eq(run.exit_code, 0, "%s%s", run.out, run.err);
  CONTAINS(run.out, "15 35\n");
  CONTAINS(run.out, "4 passed, 0 failed, 0 skipped\n");
  CONTAINS(run.out, "\"workload\": \"cases/acme_interpolate/scan/");
  CONTAINS(shell("jit3d cache export --cache cache.db").out, "acme_interpolate");
  Array output;
  kept(array_read_npy(scratch("out.npy"), &output), &output);
  cr_assert(output.count == 1 && array_at(&output, 0) == 120);
}

Test(examples, adding_an_operator_host) { follow_the_page("host"); }

Test(examples, adding_an_operator_gpu) {
  open_machine("gpu");
  follow_the_page("cuda");
}
