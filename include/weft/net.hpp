// Sockets, and waiting for descriptors and signals.
#pragma once

#include <weft/io/descriptor.hpp>
#include <weft/io/signals.hpp>
#include <weft/net/address.hpp>
#include <weft/net/co.hpp>
#include <weft/net/listener.hpp>
#include <weft/net/stream.hpp>
#include <weft/net/udp.hpp>
