#include "dispatch/cpu_count.hpp"

#include <gmock/gmock.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

namespace weft::detail {
namespace {

class CgroupTree : public testing::Test {
 protected:
  ~CgroupTree() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream{file} << text;
  }

  void mount_v2(const std::string& own) const {
    write("/proc/self/cgroup", "0::" + own + "\n");
    write("/proc/self/mountinfo",
          "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
          "30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }

  void set_v1_quota(const std::string& directory, const std::string& quota) const {
    write(directory + "/cpu.cfs_quota_us", quota + "\n");
    write(directory + "/cpu.cfs_period_us", "100000\n");
  }

  const std::string root = testing::TempDir() + "weft-cgroup-" + std::to_string(getpid());
};

TEST_F(CgroupTree, NoFilesMeanNoLimit) {
  EXPECT_EQ(cgroup_cpu_limit(root), std::nullopt);
  EXPECT_GE(available_cpus(root), 1U);
}

TEST_F(CgroupTree, V2TakesTheSmallestQuotaAmongAncestorsRoundedUp) {
  mount_v2("/a/b/c");
  write("/cg/a/b/c/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root), std::nullopt);
  write("/cg/a/b/cpu.max", "800000 100000\n");
  write("/cg/a/cpu.max", "250000 100000\n");
  write("/cg/sibling/cpu.max", "100000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root), 3U);
}

TEST_F(CgroupTree, AFractionOfACpuAtTheNamespaceRootGivesOneWorker) {
  mount_v2("/");
  write("/cg/cpu.max", "5000 100000\n");
  EXPECT_EQ(available_cpus(root), 1U);
}

TEST_F(CgroupTree, MalformedQuotasAreIgnored) {
  mount_v2("/a/b");
  write("/cg/a/b/cpu.max", "100000 0\n");
  write("/cg/a/cpu.max", "plenty\n");
  EXPECT_EQ(cgroup_cpu_limit(root), std::nullopt);
}

TEST_F(CgroupTree, V1FollowsTheCpuControllerToAParentsQuota) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/a/b\n0::/\n");
  write("/proc/self/mountinfo",
        "31 22 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n");
  set_v1_quota("/cg/cpuset/a", "100000");
  set_v1_quota("/cg/cpu/a/b", "-1");
  set_v1_quota("/cg/cpu/a", "400000");
  EXPECT_EQ(cgroup_cpu_limit(root), 4U);
}

TEST_F(CgroupTree, AMountedSubtreeCountsOnlyIfTheProcessIsInIt) {
  write("/proc/self/mountinfo", "32 22 0:28 /pods/x /my\\040cg rw - cgroup cgroup rw,cpu\n");
  set_v1_quota("/my cg", "600000");
  set_v1_quota("/my cg/job", "200000");
  write("/proc/self/cgroup", "4:cpu:/pods/x/job\n");
  EXPECT_EQ(cgroup_cpu_limit(root), 2U);
  write("/proc/self/cgroup", "4:cpu:/pods/xy\n");
  EXPECT_EQ(cgroup_cpu_limit(root), std::nullopt);
}

TEST(AvailableCpus, FollowTheAffinityMask) {
  std::thread{[] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_cpus(), 1U);
  }}.join();
}

class WorkersSetting : public testing::Test {
 protected:
  WorkersSetting() {
    if (const char* value = std::getenv("WEFT_WORKERS")) saved_ = value;
  }
  ~WorkersSetting() override {
    saved_ ? setenv("WEFT_WORKERS", saved_->c_str(), 1) : unsetenv("WEFT_WORKERS");
  }

 private:
  std::optional<std::string> saved_;
};

TEST_F(WorkersSetting, OverridesTheCpuCount) {
  setenv("WEFT_WORKERS", "4096", 1);
  EXPECT_EQ(default_worker_count(), 4096U);
  unsetenv("WEFT_WORKERS");
  EXPECT_EQ(default_worker_count(), available_cpus());
}

TEST_F(WorkersSetting, ABadValueIsNamedInTheError) {
  for (const std::string bad : {"", "0", "-1", "two", "2x", " 2", "4097", "99999999999999999999"}) {
    setenv("WEFT_WORKERS", bad.c_str(), 1);
    EXPECT_THAT(default_worker_count, testing::ThrowsMessage<std::invalid_argument>(
                                          testing::HasSubstr("WEFT_WORKERS is \"" + bad + '"')));
  }
}

}  // namespace
}  // namespace weft::detail
