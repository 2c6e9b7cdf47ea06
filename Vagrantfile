# A Fedora lab host under vagrant-libvirt. docs/install.md says what nesting does to the numbers.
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
    # Two cores for the guests, one for the balancer, one for the load generator.
    libvirt.cpus = 4
    # 13 unmerged guests with their QEMUs, and room to build the image.
    libvirt.memory = 8192
    libvirt.machine_virtual_size = 20
  end

  config.vm.provision "shell", path: "scripts/grow-root.sh"
  config.vm.provision "shell", privileged: false, inline: <<~SHELL
    set -e
    command -v make >/dev/null || sudo dnf install -y make
    sudo make -C ksmlab setup
  SHELL

  config.vm.post_up_message = <<~TEXT
    Run:            vagrant ssh -c 'cd ksmlab && sudo make demo'
    Fetch results:  vagrant ssh -- -T 'tar -C ksmlab -c results' | tar -x
  TEXT
end
