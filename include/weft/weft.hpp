// Everything but sockets (<weft/net.hpp>) and the bridge to Asio (<weft/asio.hpp>).
#pragma once

#include <weft/context/generator.hpp>
#include <weft/context/raw_fiber.hpp>
#include <weft/dispatch/dispatchers.hpp>
#include <weft/dispatch/event_loop.hpp>
#include <weft/dispatch/executor_dispatcher.hpp>
#include <weft/dispatch/limited_dispatcher.hpp>
#include <weft/dispatch/thread_pool.hpp>
#include <weft/job/combinators.hpp>
#include <weft/job/context.hpp>
#include <weft/job/continuation.hpp>
#include <weft/job/fiber_local.hpp>
#include <weft/job/job.hpp>
#include <weft/job/scope.hpp>
#include <weft/job/timeout.hpp>
#include <weft/sim.hpp>
#include <weft/sync/barrier.hpp>
#include <weft/sync/channel.hpp>
#include <weft/sync/condition_variable.hpp>
#include <weft/sync/mutex.hpp>
#include <weft/sync/once.hpp>
#include <weft/sync/semaphore.hpp>
#include <weft/sync/event.hpp>
#include <weft/sync/select.hpp>
#include <weft/time/time.hpp>
#include <weft/wait/cancellation.hpp>
