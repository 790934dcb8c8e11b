/* Whether the other tests try the kernel that is named: they must, if this CPU runs it. */
#include "support.h"

enum { SKIPPED = 77 }; /* as CMakeLists.txt tells ctest */

int main(int argc, char **argv) {
    CHECK(argc == 2);
    const char *name = argv[1];
    if (irisdex_use_kernel(name) != IRISDEX_OK) {
        printf("not tried: %s\n", irisdex_last_error());
        return SKIPPED;
    }
    bool tried = false;
    for (size_t position = 0; next_kernel(&position);)
        if (!strcmp(irisdex_kernel(), name)) tried = true;
    CHECK(tried);
    return 0;
}
