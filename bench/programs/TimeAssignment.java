// In this package for the state store's getDB and setDB.
package org.apache.hadoop.yarn.server.nodemanager.recovery;

import module java.base;

import java.lang.reflect.Proxy;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.api.deviceplugin.Device;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.Container;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.container.ResourceMappings;
import org.apache.hadoop.yarn.server.nodemanager.containermanager.resourceplugin.deviceframework.DeviceMappingManager;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;
import org.iq80.leveldb.DB;
import org.iq80.leveldb.WriteBatch;
import org.iq80.leveldb.WriteOptions;

/**
 * Times Hadoop's own DeviceMappingManager and LevelDB state store, in the folder given. For each line of input,
 * "synced|unsynced CALLERS COUNT", it assigns and releases one device that often, and prints the nanoseconds.
 */
public class TimeAssignment {
    static final String RESOURCE = "acme.com/board";
    static final int DEVICES = 8;
    static final AtomicLong CONTAINERS = new AtomicLong();
    static final NMLeveldbStateStoreService STORE = new NMLeveldbStateStoreService();
    static final ApplicationAttemptId ATTEMPT = ApplicationAttemptId.newInstance(ApplicationId.newInstance(1, 1), 1);

    static <T> T answering(Class<T> kind, Map<String, Object> answers) {
        return kind.cast(Proxy.newProxyInstance(kind.getClassLoader(), new Class<?>[] {kind},
                (_, method, arguments) -> answers.get(method.getName())));
    }

    /** Hadoop writes with LevelDB's default options, which leave a write in the page cache. */
    static DB synced(DB database) {
        var options = new WriteOptions().sync(true);
        return (DB) Proxy.newProxyInstance(DB.class.getClassLoader(), new Class<?>[] {DB.class},
                (_, method, arguments) -> method.getName().equals("write")
                        ? database.write((WriteBatch) arguments[0], options)
                        : method.invoke(database, arguments));
    }

    static Void assignAndRelease(DeviceMappingManager manager, int count) throws Exception {
        var size = Resource.newInstance(64, 1, Map.of(RESOURCE, 1L));
        var launch = ContainerLaunchContext.newInstance(null, Map.of(), null, null, null, null);
        for (int i = 0; i < count; i++) {
            var id = ContainerId.newContainerId(ATTEMPT, CONTAINERS.incrementAndGet());
            var container = answering(Container.class, Map.of("getContainerId", id, "getResource", size,
                    "getLaunchContext", launch, "getResourceMappings", new ResourceMappings()));
            manager.assignDevices(RESOURCE, container);
            if (container.getResourceMappings().getAssignedResources(RESOURCE).size() != 1)
                throw new IllegalStateException(id + " was given no device");
            manager.cleanupAssignedDevices(RESOURCE, id);
            STORE.removeContainer(id);
        }
        return null;
    }

    static void main(String[] arguments) throws Exception {
        var settings = new YarnConfiguration();
        settings.set(YarnConfiguration.NM_RECOVERY_DIR, arguments[0]);
        settings.set(YarnConfiguration.RESOURCE_TYPES, RESOURCE);
        ResourceUtils.resetResourceTypes(settings);
        STORE.init(settings);
        STORE.start();
        DB database = STORE.getDB();

        var manager = new DeviceMappingManager(answering(Context.class, Map.of("getNMStateStore", STORE)));
        var devices = new TreeSet<Device>();
        for (int i = 0; i < DEVICES; i++)
            devices.add(Device.Builder.newInstance().setId(i).setMajorNumber(120).setMinorNumber(i).build());
        manager.addDeviceSet(RESOURCE, devices);

        var threads = Executors.newFixedThreadPool(DEVICES);
        for (var input = new Scanner(System.in); input.hasNext();) {
            STORE.setDB(input.next().equals("synced") ? synced(database) : database);
            int callers = input.nextInt(), count = input.nextInt();
            List<Callable<Void>> work = Collections.nCopies(callers, () -> assignAndRelease(manager, count / callers));

            long start = System.nanoTime();
            for (var outcome : threads.invokeAll(work))
                outcome.get();
            IO.println(System.nanoTime() - start);
        }
        System.exit(0);
    }
}
