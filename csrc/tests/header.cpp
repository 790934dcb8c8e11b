// The headers compile as C++17, and their functions link by their C names.
#include <cstring>

#include <irisdex.h>
#include <irisdex_storage.h>

int main() {
    constexpr irisdex_options options = IRISDEX_OPTIONS_INIT;
    static_assert(options.size == sizeof options);
    static_assert(sizeof(irisdex_comparison) == 24 && sizeof(irisdex_match) == 48);
    return std::strcmp(irisdex_version(), IRISDEX_VERSION) != 0 ||
           irisdex_index_slots(nullptr) != 0;
}
