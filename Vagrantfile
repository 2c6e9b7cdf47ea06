# A Fedora lab host under vagrant-libvirt.
# Memory figures hold in it, but speeds are not the hardware's. Its second threads are only more vCPUs, which the outer
# host runs wherever it likes, so `--smt on,off` works in here and says nothing about hyperthreading.
release, compose = ENV.fetch("KSMLAB_FEDORA", "44-1.7").split("-", 2)

Vagrant.configure("2") do |config|
  config.vm.box = "fedora-#{release}-#{compose}-cloud-base"
  config.vm.box_url = "https://download.fedoraproject.org/pub/fedora/linux/releases/#{release}/Cloud/x86_64/images/" \
                      "Fedora-Cloud-Base-Vagrant-libvirt-#{release}-#{compose}.x86_64.vagrant.libvirt.box"
  config.vm.hostname = "ksmlab"

  config.vm.synced_folder ".", "/vagrant", disabled: true
  # Excluded folders are also safe from rsync's --delete, so runs made inside survive `vagrant reload`.
  config.vm.synced_folder ".", "/home/vagrant/ksmlab", type: "rsync",
                          rsync__exclude: [".git/", ".venv/", "/results/"]

  config.vm.provider :libvirt do |libvirt|
    libvirt.nested = true
    libvirt.cpu_mode = "host-passthrough"
    # Without a topology each vCPU is a socket with a cache of its own, and the lab keeps its VMs under one cache.
    libvirt.cpus = 8
    libvirt.cputopology sockets: "1", cores: "4", threads: "2"
    # A guest on an AMD CPU sees second threads only with this feature, which Intel's CPUs do not have.
    # It goes straight to QEMU, because vagrant-libvirt refuses `cpu_feature` beside host-passthrough.
    if File.exist?("/proc/cpuinfo") && File.read("/proc/cpuinfo").match?(/\btopoext\b/)
      libvirt.qemuargs value: "-global"
      libvirt.qemuargs value: "host-x86_64-cpu.topoext=on"
    end
    # 13 unmerged guests with their QEMUs, and room to build the image.
    libvirt.memory = 8192
    libvirt.machine_virtual_size = 20
  end

  config.vm.provision "shell", path: "scripts/grow-root.sh"
  # Through sudo, so that .venv belongs to the user vagrant.
  config.vm.provision "shell", privileged: false, inline: "sudo ksmlab/scripts/setup.sh"

  config.vm.post_up_message = <<~TEXT
    Run:            vagrant ssh -c 'cd ksmlab && sudo scripts/demo.sh'
    Fetch results:  vagrant ssh -- -T 'tar -C ksmlab -c results' | tar -x
    Memory figures hold in this VM. Speeds, cache effects and hyperthreading are not the hardware's.
  TEXT
end
