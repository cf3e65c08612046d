package io.allot.yarn;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.InterruptedIOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.Device;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DevicePlugin;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DevicePluginScheduler;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DeviceRegisterRequest;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.DeviceRuntimeSpec;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.YarnRuntimeType;

/**
 * Offers one of allot's resources to a NodeManager, and asks allot which devices a container should get.
 *
 * <p>A plugin can register only one resource, so this class is listed once for each YARN_NAME=ALLOT_NAME in
 * allot.resources, and each instance takes the next.
 */
public class AllotDevicePlugin extends Configured implements DevicePlugin, DevicePluginScheduler {
    private static final AtomicInteger INSTANCES = new AtomicInteger();
    private final int position = INSTANCES.getAndIncrement();

    /** YARN's name for it, then allot's. */
    private String[] names() {
        String[] offers = getConf().getTrimmedStrings("allot.resources");
        if (offers.length == 0)
            throw new IllegalArgumentException("allot.resources is not set; see 'allot yarn setup'");
        String[] names = offers[position % offers.length].split("\\s*=\\s*", 2);
        return new String[] {names[0], names[names.length - 1]};
    }

    private List<String> ask(List<String> arguments) throws IOException {
        ProcessBuilder builder = new ProcessBuilder(getConf().getTrimmed("allot.program", "allot"), "yarn");
        builder.command().addAll(arguments);
        builder.environment().put("ALLOT_SOCKET", getConf().getTrimmed("allot.socket", "/run/allot/allot.sock"));
        Process allot = builder.redirectErrorStream(true).start();
        try (BufferedReader output =
                new BufferedReader(new InputStreamReader(allot.getInputStream(), StandardCharsets.UTF_8))) {
            List<String> lines = output.lines().collect(Collectors.toList());
            if (allot.waitFor() != 0)
                throw new IOException(String.join("\n", lines));
            return lines;
        } catch (InterruptedException interruption) {
            Thread.currentThread().interrupt();
            throw new InterruptedIOException("while asking allot");
        } finally {
            allot.destroy();
        }
    }

    @Override
    public DeviceRegisterRequest getRegisterRequestInfo() {
        return DeviceRegisterRequest.Builder.newInstance().setResourceName(names()[0]).build();
    }

    @Override
    public Set<Device> getDevices() throws IOException {
        Set<Device> devices = new TreeSet<>();
        for (String line : ask(Arrays.asList("devices", names()[1]))) {
            String[] fields = line.split("[: ]", 3);
            int minor = Integer.parseInt(fields[1]);
            // All of these must be the same after a restart, or YARN forgets who holds the device.
            devices.add(Device.Builder.newInstance().setId(minor).setMajorNumber(Integer.parseInt(fields[0]))
                    .setMinorNumber(minor).setDevPath(fields[2]).setHealthy(true).build());
        }
        return devices;
    }

    @Override
    public Set<Device> allocateDevices(Set<Device> available, int count, Map<String, String> environment) {
        Map<String, Device> byNumber = new HashMap<>();
        for (Device device : available)
            byNumber.put(device.getMajorNumber() + ":" + device.getMinorNumber(), device);

        List<String> arguments = new ArrayList<>(Arrays.asList("choose", names()[1], Integer.toString(count)));
        arguments.addAll(byNumber.keySet());
        if ("spread".equalsIgnoreCase(environment.get("NVIDIA_TOPO_POLICY")))
            arguments.add(1, "--spread");
        try {
            return ask(arguments).stream().map(byNumber::get).collect(Collectors.toCollection(TreeSet::new));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** The executor hands the devices over and takes them back, since only it sees a container start and end. */
    @Override
    public DeviceRuntimeSpec onDevicesAllocated(Set<Device> devices, YarnRuntimeType runtime) {
        return null;
    }

    @Override
    public void onDevicesReleased(Set<Device> devices) {}
}
