# cmake -S . -B build -Dirisdex_DIR="$(irisdex config --cmake-dir)" && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(identify LANGUAGES C)

find_package(irisdex 0.1 CONFIG REQUIRED)

add_executable(identify identify.c)
target_link_libraries(identify PRIVATE irisdex::irisdex)
